"""What is done to the servers, their database and their clock while the load runs.

To add a fault, write a method that does it and returns once it is mended, and name it in `kinds`. It runs on a thread
of its own. `environ` opens the installation as a command would, and `journal` takes whatever a check needs to know.
"""

import time

from approvals.service.maintenance.rotate_secret import rotate_secret
from approvals.service.service import Service
from tests.chaos.journal import Rotation
from tests.chaos.run_tokens import secret_of

DAY_MS = 86_400_000


class Faults:
    """The first freeze and the first cut last for `longest_s`, and later ones for up to half of that."""

    def __init__(self, environ, journal, nodes, wall_clock, postgres, dice, longest_s, more_kinds=None):
        self._environ, self._journal = environ, journal
        self._nodes, self._wall, self._postgres, self._dice = nodes, wall_clock, postgres, dice
        self._longest_s = longest_s
        self._more_kinds = more_kinds or {}
        self._deck = []
        self._rounds = 0

    def strike(self):
        """Does the next fault, mends it, and returns its name. Each kind comes up once before any comes again."""
        if not self._deck:
            self._deck = list(self.kinds().items())
            self._dice.shuffle(self._deck)
            self._rounds += 1
        name, fault = self._deck.pop()
        fault()
        return name

    def kinds(self):
        kinds = {
            "SIGKILL": self._kill,
            "SIGKILL, and the clock stepped while down": lambda: self._kill(self._dice.choice([-1, 1])),
            "clock stepped forwards": lambda: self._step(1),
            "clock stepped back": lambda: self._step(-1),
            "secret rotated": self._rotate_secret,
            **self._more_kinds,
        }
        if self._postgres:
            kinds["database crashed"] = lambda: self._postgres.restart(immediate=True)
            kinds["database restarted"] = lambda: self._postgres.restart(immediate=False)
            kinds["both servers killed and the database crashed"] = self._black_out
            kinds["database frozen"] = self._freeze
            kinds["connections cut silently"] = self._cut
            kinds["replica promoted"] = self._fail_over
        return kinds

    def _kill(self, direction=0):
        node = self._dice.choice(self._nodes)
        node.kill()
        self._step(direction)
        node.start()

    def _step(self, direction):
        self._wall.step(direction * (DAY_MS if self._dice.random() < 0.15 else self._dice.randint(100, 30_000)))

    def _rotate_secret(self):
        """By the machine's clock, which may be days from the servers'."""
        began, old = time.monotonic(), secret_of(self._environ)
        with Service(self._environ) as service:
            rotate_secret(service)
        self._journal.secret_rotations.append(Rotation(old, began, time.monotonic()))

    def _black_out(self):
        for node in self._nodes:
            node.kill()
        self._postgres.restart(immediate=True)
        for node in self._nodes:
            node.start()

    def _freeze(self):
        with self._postgres.primary.frozen():
            self._let_it_last()

    def _cut(self):
        """The connections that were open stay dead after the network is back."""
        self._postgres.proxy.cut(self._postgres.primary.port, new_ones_too=True)
        self._let_it_last()
        self._postgres.proxy.mend()

    def _fail_over(self):
        """Every other time the primary vanishes from the network, so that no server is told that it has gone."""
        if self._rounds % 2 == 0:
            self._postgres.proxy.cut(self._postgres.primary.port, new_ones_too=True)
        self._postgres.fail_over()
        self._postgres.proxy.mend()

    def _let_it_last(self):
        time.sleep(self._longest_s * (1 if self._rounds == 1 else self._dice.random() / 2))
