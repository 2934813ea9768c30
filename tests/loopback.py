"""Runs a command in a network that has only loopback: python -m tests.loopback COMMAND...

Ray probes outside addresses to find its own, and trusts whoever reaches it. The command also gets
a process namespace, so whatever it starts ends with it.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile

_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
_SET_FLAGS, _UP = 0x8914, 0x1
_VARIABLES = {
    "FANFOLD_LOOPBACK_ONLY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take 127.0.0.1, and probe for no address
}


def confined(*command):
    """The command that runs this one in such a network."""
    return [*_UNSHARE, sys.executable, os.path.abspath(__file__), *map(str, command)]


def obstacle():
    """Why no such network can be had here, or None."""
    try:
        trial = subprocess.run(confined("true"), capture_output=True, text=True)
    except OSError as error:
        return f"no network namespace, as unshare can't run: {error}"
    return f"no network namespace: {trial.stderr.strip()}" if trial.returncode else None


def is_confined():
    """Whether loopback is this process's only working interface."""
    with open("/proc/net/route") as routes:
        return os.environ.get("FANFOLD_LOOPBACK_ONLY") == "1" and len(routes.readlines()) <= 1


def _enter(command):
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    kept = {k: v for k, v in os.environ.items() if "proxy" not in k.lower() and k != "RAY_ADDRESS"}
    with tempfile.TemporaryDirectory() as home:  # Ray writes a token there
        child = os.spawnvpe(os.P_NOWAIT, command[0], command, kept | _VARIABLES | {"HOME": home})
        while (ended := os.wait())[0] != child:  # as the first process, this one reaps orphans
            pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    if os.getpid() != 1:
        os.execvp("unshare", confined(*sys.argv[1:]))
    sys.exit(_enter(sys.argv[1:]))
