"""Logging in to an SSH server."""

from __future__ import annotations

import getpass
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fanfold.engine.context import Context
from fanfold.engine.errors import Error, SourceError, need, summary
from fanfold.remote.host_keys import HostKeyCheck

if TYPE_CHECKING:
    import paramiko
else:
    paramiko = need("paramiko", "ssh")

# Without a handler, Python would print paramiko's tracebacks beside our own message.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@dataclass(repr=False, eq=False)
class Login:
    """A server and a way in. During a run it keeps its connections for the next file."""

    host: str
    port: int = 22
    user: str | None = None
    password: str | None = None
    key: str | None = None
    passphrase: str | None = None
    known_hosts: str = "~/.ssh/known_hosts"
    host_key: str | None = None
    timeout: float = 30
    _idle: list[tuple[paramiko.SSHClient, paramiko.SFTPClient]] | None = field(
        default=None, init=False
    )

    @property
    def name(self) -> str:
        """The server as a URL."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"sftp://{host}{'' if self.port == 22 else f':{self.port}'}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": None}

    def keep_for(self, context: Context) -> None:
        """Keep connections open until the run ends."""
        if self._idle is None:
            self._idle = []
            context.cleanup.callback(self._close)

    def _close(self) -> None:
        idle, self._idle = self._idle, None
        for client, _ in idle or ():
            client.close()

    @contextmanager
    def sftp(self, what: str, kind: type[Error] = SourceError) -> Iterator[paramiko.SFTPClient]:
        """A session for one user at a time. A failure is reported as "Could not `what`"."""
        client = None
        try:
            client, sftp = self._reuse() or self._connect()
            yield sftp
            if self._idle is not None:
                self._idle.append((client, sftp))
                client = None
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
            raise kind(f"Could not {what}: {self._explain(error)}") from None
        finally:
            if client is not None:
                client.close()

    def _reuse(self) -> tuple[paramiko.SSHClient, paramiko.SFTPClient] | None:
        with suppress(IndexError):
            while True:
                client, sftp = (self._idle or []).pop()
                if not sftp.sock.closed:
                    return client, sftp
                client.close()
        return None

    def _connect(self) -> tuple[paramiko.SSHClient, paramiko.SFTPClient]:
        client = paramiko.SSHClient()
        check = HostKeyCheck(self.host, self.port, self.known_hosts, self.host_key)
        client.set_missing_host_key_policy(check)  # it is given no keys, so each is missing
        ambient = self.password is None and self.key is None
        try:
            client.connect(
                self.host,
                self.port,
                self.user or getpass.getuser(),
                self.password,
                self._private_key(),
                allow_agent=ambient,
                look_for_keys=ambient,
                passphrase=self.passphrase,
                timeout=self.timeout,
                banner_timeout=self.timeout,
                auth_timeout=self.timeout,
                channel_timeout=self.timeout,
                transport_factory=check.transport,
            )
            transport: Any = client.get_transport()
            # Or each small request would wait 40 ms for the one before it.
            transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sftp = client.open_sftp()
            sftp.sock.settimeout(self.timeout)
        except BaseException:
            client.close()
            raise
        return client, sftp

    def _private_key(self) -> paramiko.PKey | None:
        if self.key is None:
            return None
        secret = self.passphrase.encode() if self.passphrase else None
        try:
            return paramiko.PKey.from_path(os.path.expanduser(self.key), secret)  # type: ignore[arg-type]
        except (OSError, ValueError, TypeError, paramiko.SSHException) as error:
            # The name is not shown: it may be the key itself, given in place of its path.
            reason = getattr(error, "strerror", None) or "it is no private key, or the passphrase"
            more = "" if isinstance(error, OSError) else " is wrong or missing"
            raise paramiko.SSHException(f"the file in key= can't be used: {reason}{more}") from None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, paramiko.AuthenticationException):
            user = self.user or getpass.getuser()
            return f"the server refused the login of {user}. Check the user, password or key."
        if isinstance(error, TimeoutError):
            return f"the server did not answer for {self.timeout:g} s."
        if isinstance(error, EOFError):
            return "the connection was cut."
        told = str(error) if type(error) is paramiko.SSHException else summary(error)
        return f"{told.rstrip('.: ')}."
