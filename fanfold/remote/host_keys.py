"""Whether an SSH server's key is the right one."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.engine.errors import need

if TYPE_CHECKING:
    import paramiko
else:
    paramiko = need("paramiko", "ssh")


class HostKeyCheck(paramiko.MissingHostKeyPolicy):
    """Accepts the key with the `pinned` fingerprint or, without one, any in `known_hosts`.

    paramiko's own check knows one key of each type for a host, and would trust a revoked one.
    """

    def __init__(self, host: str, port: int, known_hosts: str, pinned: str | None) -> None:
        self._file, self._pinned = known_hosts, pinned
        name = host if port == 22 else f"[{host}]:{port}"
        self._known = {} if pinned is not None else _listed(Path(known_hosts).expanduser(), name)

    def transport(self, *arguments: Any, **options: Any) -> paramiko.Transport:
        """One that asks the server first for a key of a type that we know."""
        transport = paramiko.Transport(*arguments, **options)
        offer, known = transport.get_security_options(), set(self._known.values())
        offer.key_types = sorted(
            offer.key_types, key=lambda kind: re.sub("^rsa-.*", "ssh-rsa", kind) not in known
        )
        return transport

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        if self._pinned is not None:
            if self._pinned.rstrip("=") != key.fingerprint:
                raise paramiko.SSHException(
                    f"the host key is {key.fingerprint}, not the one in host_key=, so this may "
                    "be another server"
                )
        elif not self._known:
            raise paramiko.SSHException(
                f"the server is not in {self._file}. Its key is {key.fingerprint}. If its "
                "owner confirms that, connect once with ssh, or give it as host_key="
            )
        elif key.get_base64() not in self._known:
            raise paramiko.SSHException(
                f"the host key has changed to {key.fingerprint}, so this may be another "
                f"server. If its owner confirms that key, correct {self._file}"
            )


def _listed(path: Path, host: str) -> dict[str, str]:
    """A host's keys, each with its type."""
    text = path.read_text(errors="replace") if path.exists() else ""
    lines = [line.split() for line in text.splitlines()]
    revoked = {words[3] for words in lines if len(words) > 3 and words[0] == "@revoked"}
    return {
        words[2]: words[1]
        for words in lines
        if len(words) > 2 and words[0][0] not in "#@" and words[2] not in revoked
        if any(_names(entry, host) for entry in words[0].split(","))
    }


def _names(entry: str, host: str) -> bool:
    if not entry.startswith("|1|"):
        return entry.lower() == host.lower()
    with suppress(ValueError, AssertionError):  # a damaged line
        return any(paramiko.HostKeys.hash_host(n, entry) == entry for n in (host, host.lower()))
    return False
