"""A throw-away PgBouncer on loopback."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.ports import free_port
from tests.postgres import unprivileged
from tests.waiting import eventually

PGBOUNCER = Path("/usr/sbin/pgbouncer")


@contextmanager
def pgbouncer(postgres, mode):
    """Yields its port. It takes its sessions in turn, so that nothing can rely on getting the same one twice."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="approvals-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text('"postgres" ""\n')
        Path(folder, "settings.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = users\npool_mode = {mode}\nserver_round_robin = 1\n"
            "server_login_retry = 1\n"
        )
        with subprocess.Popen([PGBOUNCER, "--quiet", "settings.ini"], cwd=folder, **unprivileged()) as process:
            try:
                eventually(lambda: _is_listening(port))
                yield port
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
