"""One call of one program, with all that the table says about it."""

import re
from collections.abc import Sequence

from approvals.enforcer.shell.lookup import Table
from approvals.enforcer.shell.rules import CommandRule, Level, Verdict
from approvals.enforcer.shell.state import Shell

# Every rule that fits adds to these. For the other roles, the first rule that has one wins.
_ADDED_UP = {"host", "database", "environment", "environment_if_writing"}
_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")
_UNKNOWN = Verdict(does="unknown")


def program_name(word: str) -> str:
    """`./node_modules/.bin/Vercel@latest` is vercel."""
    return word.rpartition("/")[2][:128].partition("@")[0].lower().removesuffix(".exe")


class Call:
    def __init__(self, table: Table, shell: Shell, words: Sequence[str], stdin: str | None) -> None:
        self._table, self._shell, self.stdin = table, shell, stdin
        self.program = program_name(words[0])
        self._look_up(words)
        # The command that a wrapper runs. Its flags are not the wrapper's.
        self.wrapped: Sequence[str] = ()
        start = self._start_of_wrapped()
        if start is not None:
            self.wrapped = words[start:]
            self._look_up(words[:start])

    def _look_up(self, words: Sequence[str]) -> None:
        self.arguments, self._matches = self._table.match(self.program, words)
        self.rule, self._covered = next(match for match in self._matches if match[0].decides)
        self._roles: dict[str, list[tuple[list[str], int]]] = {}
        for rule, covered in self._matches:
            for role, selectors in rule.roles.items():
                if role in _ADDED_UP or role not in self._roles:
                    self._roles.setdefault(role, []).append((selectors, covered))

    def _start_of_wrapped(self) -> int | None:
        # A rule for one of its subcommands may come first, as for `yarn install`.
        for rule, covered in self._matches:
            for selector in rule.runs or ():
                if selector == "--" and self.arguments.after_dashes:
                    return self.arguments.after_dashes
                for operand in self.arguments.operands_at(selector, covered):
                    return operand.index
            if rule.runs is not None or (rule.decides and covered):
                break
        return None

    @property
    def is_judged_by_words(self) -> bool:
        return self.rule.names is not None or self.rule.verbs is not None

    @property
    def title(self) -> str:
        """The program and its subcommand, such as `git push`, `npm run deploy` or `aws s3 rm`."""
        operands = self.arguments.operands
        words = [operand.text for operand in operands[: self._covered] if not operand.doubtful]
        words += [name for name in self._selected(self.rule.names)[:8] if program_name(name) != self.program]
        rest = [operand.text for operand in operands[self._covered : self._covered + 8]] if self.rule.verbs else []
        rest = [word for word in rest if _SUBCOMMAND.fullmatch(word)]
        verb_at = next((index for index, word in enumerate(rest) if self._table.verb(word)), 0)
        return " ".join(dict.fromkeys([self.program, *words, *rest[: verb_at + 1]]))

    def has(self, role: str) -> bool:
        return role in self._roles

    def takes_stdin(self, role: str) -> bool:
        return any("stdin" in selectors for selectors, _ in self._roles.get(role, ()))

    def get(self, role: str) -> list[str]:
        """The arguments that play a role, such as `writes` or `host`."""
        return [
            text
            for selectors, covered in self._roles.get(role, ())
            for selector in selectors
            for text in self.arguments.select(selector, covered, self._shell.variables)
            if text and text != "-"
        ]

    def first(self, key: str) -> CommandRule | None:
        """The first rule that fits and sets a key such as `remote`."""
        return next((rule for rule, _ in self._matches if getattr(rule, key)), None)

    @property
    def is_preview(self) -> bool:
        """A rule says outright that it only reads, so what it would remove or run does not count.

        A rule that names the files that it `writes`, as for `curl -o`, reads only apart from those.
        """
        return self.rule.does == "read" and not self.rule.writes

    def mentions(self) -> list[str]:
        """The words of a script or cloud command that may name what it acts on, as in `./migrate.sh prod`."""
        flags = [flag[2:] for flag in ("--prod", "--production", "--live") if flag in self.arguments.flags]
        if not self.is_judged_by_words:
            return flags
        words = [self.program, *(operand.text for operand in self.arguments.operands[:32])]
        return flags + [word[:256] for word in words if " " not in word]

    def verdicts(self) -> list[Verdict]:
        """The deciding rule's own verdict, or those of the names and the verb that it points at."""
        rule = self.rule
        if not self.is_judged_by_words:
            return [rule]
        names = [name for name in self._selected(rule.names) if "=" not in name]
        said: list[Verdict] = [verdict for name in names for verdict in self._table.name(name)]
        if all(verdict.level >= Level.UNKNOWN for verdict in said):
            said += self._verb()
        return said or [rule if rule.does or rule.asks else _UNKNOWN]

    def _selected(self, selectors: list[str] | None) -> list[str]:
        return [text for selector in selectors or () for text in self.arguments.select(selector, self._covered, {})]

    def _verb(self) -> list[Verdict]:
        operands = [
            operand
            for selector in self.rule.verbs or ()
            for operand in self.arguments.operands_at(selector, self._covered)
        ]
        # What may be a flag's value is a verb only if nothing else is.
        for operand in sorted(operands, key=lambda operand: operand.doubtful):
            if _SUBCOMMAND.fullmatch(operand.text) and (verdict := self._table.verb(operand.text)):
                return [verdict]
        return []
