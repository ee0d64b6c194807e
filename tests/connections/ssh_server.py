"""A real OpenSSH server on loopback, with its own config and keys. It runs commands as whoever runs the tests."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.connections.http_setup import add_connection
from tests.ports import free_port
from tests.waiting import eventually

SSHD = Path("/usr/sbin/sshd")


class KeyPair(NamedTuple):
    private: str
    public: str


def key_pair(key=None):
    key = key or Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
    return KeyPair(private.decode(), public.decode())


class SshServer(NamedTuple):
    port: int
    host: KeyPair
    user: KeyPair
    # The commands' HOME.
    home: Path

    def address(self, port=None):
        return f"{getpass.getuser()}@127.0.0.1:{port or self.port}"

    def connect(self, server, name, *, port=None, host=None, user=None, **fields):
        secret, host_key = (user or self.user).private, (host or self.host).public
        add_connection(server, name, secret, ssh=self.address(port), host_key=host_key, **fields)


@contextmanager
def ssh_server(folder):
    if not SSHD.exists():
        pytest.skip("OpenSSH's server is not installed")
    if os.geteuid() == 0:
        # Debian makes it when its own service starts, and root's sshd will not run without it.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    started = SshServer(free_port(), key_pair(), key_pair(), folder)
    (folder / "host_key").touch(0o600)
    (folder / "host_key").write_text(started.host.private)
    (folder / "authorized_keys").write_text(started.user.public)
    settings = {
        "ListenAddress": f"127.0.0.1:{started.port}",
        "HostKey": folder / "host_key",
        "AuthorizedKeysFile": folder / "authorized_keys",
        "SetEnv": f"HOME={folder}",
        "PidFile": "none",
        **dict.fromkeys(("StrictModes", "UsePAM", "PasswordAuthentication", "KbdInteractiveAuthentication"), "no"),
        "PermitUserRC": "no",
        "LogLevel": "INFO",
    }
    (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "config"], stderr=log, env={})
    try:
        eventually(lambda: "Server listening" in (folder / "log").read_text() or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()
        yield started
    finally:
        process.terminate()
        process.wait()


def add_unlisted_ssh(server):
    """`web1`, for a test whose profile does not list it: each command is judged and denied, and nothing connects."""
    keys = key_pair()
    add_connection(server, "web1", keys.private, ssh=f"nobody@127.0.0.1:{server.port}", host_key=keys.public)
