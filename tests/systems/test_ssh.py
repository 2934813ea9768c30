import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import paramiko
import pytest

import fanfold as ff
from tests.servers import PASSWORD, cutting_relay, program, ssh_key


@pytest.fixture
def files(tmp_path):
    for name in ("in/b.csv", "in/a [1].csv", "in/.hidden.csv", "in/deep/c.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"name\n{name}\n")
    return tmp_path / "in"


def names(sshd, paths, **options):
    pipeline = ff.ssh("127.0.0.1", paths, port=sshd.port, **options).exchange(ff.read)
    return [row["name"] for row in pipeline]


def fingerprint(sshd):
    command = [program("ssh-keygen"), "-l", "-f", sshd.known_hosts]
    return subprocess.check_output(command, text=True).split()[1]


def test_files_folders_and_globs(sshd, files):
    assert names(sshd, files) == ["in/a [1].csv", "in/b.csv"]
    assert names(sshd, [f"{files}/*/*.csv", f"{files}/a [1].csv"]) == [
        "in/deep/c.csv",
        "in/a [1].csv",
    ]
    with pytest.raises(ff.SourceError, match="No file matches .*in/nothing"):
        names(sshd, f"{files}/nothing*")


def test_a_file_row_opens_in_a_worker_and_after_the_run(sshd, files):
    listing = ff.ssh("127.0.0.1", files / "b.csv", port=sshd.port)
    (row,) = listing.to_list()
    assert (row["filename"], row["size"]) == ("b.csv", 14)
    assert row["modified"].timestamp() == int((files / "b.csv").stat().st_mtime)
    assert ff.read(row).to_list() == [{"name": "in/b.csv"}]
    assert listing.spread(lambda p: p.exchange(ff.read), workers=1).go().loaded == 1


def test_keys(sshd, files, tmp_path):
    assert names(sshd, files, key=sshd.locked_key, passphrase=PASSWORD)
    ssh_key(tmp_path / "stranger")
    for options, message in [
        ({"key": sshd.locked_key, "passphrase": "hush"}, "passphrase"),
        ({"key": sshd.locked_key}, "passphrase"),
        ({"key": "hush"}, "No such file"),
        ({"key": "stranger"}, "refused the login"),
    ]:
        with pytest.raises(ff.SourceError, match=message) as caught:
            names(sshd, files, **options)
        assert "hush" not in str(caught.value)


def test_an_agent(sshd, files, home, monkeypatch):
    (home / ".ssh/id_ed25519").unlink()
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")  # relative, as a socket's path must be short
    command = [program("ssh-agent"), "-D", "-a", "agent"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as agent:
        try:
            while subprocess.run([program("ssh-add"), sshd.key], capture_output=True).returncode:
                time.sleep(0.02)
            assert names(sshd, files)
        finally:
            agent.terminate()


def test_host_keys(sshd, files, home, tmp_path):
    known, line = home / ".ssh/known_hosts", sshd.known_hosts.read_text()
    for text, message in [
        ("", "is not in"),
        (f"[127.0.0.1]:{sshd.port} {ssh_key(tmp_path / 'other')}", "host key has changed"),
        (f"@revoked * {sshd.host_key}\n{line}", "is not in"),
    ]:
        known.write_text(text)
        with pytest.raises(ff.SourceError, match=message) as caught:
            names(sshd, files)
        assert fingerprint(sshd) in str(caught.value)
    assert names(sshd, files, host_key=fingerprint(sshd))
    with pytest.raises(ff.SourceError, match="not the one in host_key"):
        names(sshd, files, host_key="SHA256:other")
    known.write_text(line)
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    known.write_text(f"# hashed\n@cert-authority * {sshd.host_key}\n{known.read_text()}")
    assert names(sshd, files)


def test_a_cut_connection_leaves_the_old_output(sshd, tmp_path):
    Path("big.csv").write_text("n\n" + "1234567\n" * 200_000)
    Path("out.csv").write_text("old")
    with cutting_relay(sshd.port, 500_000) as port, pytest.raises(ff.Error, match="big.csv"):
        source = ff.ssh("127.0.0.1", tmp_path / "big.csv", port=port, host_key=fingerprint(sshd))
        source.exchange(ff.read).save("out.csv").go()
    assert Path("out.csv").read_text() == "old"


def test_a_cut_upload_leaves_the_old_file(sshd, home, tmp_path):
    Path("out.csv").write_text("old")
    with cutting_relay(sshd.port, 200_000) as port, pytest.raises(ff.SinkError, match="out.csv"):
        (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{port} {sshd.host_key}")
        ff.rows([{"n": "x" * 1000}] * 1000).save(f"sftp://127.0.0.1:{port}{tmp_path}/out.csv").go()
    assert Path("out.csv").read_text() == "old"


class PasswordServer(paramiko.ServerInterface):
    """OpenSSH checks passwords only for the machine's own accounts."""

    def check_auth_password(self, username, password):
        right = (username, password) == ("ann", PASSWORD)
        return paramiko.AUTH_SUCCESSFUL if right else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class Stat(paramiko.SFTPServerInterface):
    def stat(self, path):
        return paramiko.SFTPAttributes.from_stat(os.stat(__file__))


@contextmanager
def password_server(files, *more_keys):
    """Serves one connection. Gives its port and its key."""
    key, transports = paramiko.ECDSAKey.generate(), []

    def serve():
        transports.append(transport := paramiko.Transport(listener.accept()[0]))
        for each in (key, *more_keys):
            transport.add_server_key(each)
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, files)
        transport.start_server(server=PasswordServer())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], key
    transports[0].close()


@pytest.mark.parametrize("password", [PASSWORD, "hush"])
def test_passwords(home, password):
    with password_server(Stat) as (port, key):
        options = {"port": port, "host_key": key.fingerprint}
        listing = ff.ssh("127.0.0.1", "a.csv", user="ann", password=password, **options)
        if password == PASSWORD:
            (row,) = listing.to_list()
            assert row["filename"] == "a.csv" and password not in repr(row)
        else:
            with pytest.raises(ff.SourceError, match="refused the login of ann") as caught:
                listing.go()
            assert password not in str(caught.value)


def test_the_server_is_asked_for_the_type_of_key_that_is_known(home):
    key = paramiko.RSAKey.generate(1024)
    with password_server(Stat, key) as (port, _):
        Path("known").write_text(
            f"|1|x damaged line\n[127.0.0.1]:{port} ssh-rsa {key.get_base64()}"
        )
        assert ff.ssh(
            "127.0.0.1", "a", port=port, user="ann", password=PASSWORD, known_hosts="known"
        ).head()


class FailingOnce(paramiko.SFTPHandle):
    def write(self, offset, data):
        return paramiko.SFTP_FAILURE if offset == 0 else super().write(offset, data)


class NearlyFull(paramiko.SFTPServerInterface):
    """Refuses the first write to a file, and takes the others."""

    def open(self, path, flags, attr):
        handle = FailingOnce()
        handle.writefile = open(path, "wb")  # noqa: SIM115
        return handle

    def stat(self, path):
        exists = os.path.exists(path)
        return (
            paramiko.SFTPAttributes.from_stat(os.stat(path))
            if exists
            else paramiko.SFTP_NO_SUCH_FILE
        )

    def rename(self, old, new):
        return os.rename(old, new) or paramiko.SFTP_OK

    def remove(self, path):
        return os.remove(path) or paramiko.SFTP_OK


def test_a_write_that_the_server_refuses_fails_the_upload(home, tmp_path):
    (home / ".ssh").mkdir()
    with password_server(NearlyFull) as (port, key), pytest.raises(ff.SinkError, match="out.csv"):
        line = f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}"
        (home / ".ssh/known_hosts").write_text(line)
        url = f"sftp://ann:{PASSWORD}@127.0.0.1:{port}{tmp_path}/out.csv"
        ff.rows([{"n": "x" * 1000}] * 100).save(url).go()
    assert os.listdir() == []


def test_any_key_that_is_known_for_the_host_will_do(sshd, files, home, tmp_path):
    ours, other = (
        sshd.known_hosts.read_text(),
        f"[127.0.0.1]:{sshd.port} {ssh_key(tmp_path / 'k')}\n",
    )
    for text in (ours + other, other + ours):
        (home / ".ssh/known_hosts").write_text(text)
        assert names(sshd, files)
