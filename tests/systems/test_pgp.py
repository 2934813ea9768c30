import io
import os
import random
import resource
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import fanfold as ff
from fanfold.cli import main
from tests import servers
from tests.servers import PASSWORD
from tests.support import python, script

ROWS = [{"id": "1", "note": "plain words"}]
CSV = b"id,note\n1,plain words\n"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Ann's secret key has a passphrase, and Bob's has none. Old's key has expired."""
    folder = tmp_path_factory.mktemp("keys")
    with servers.gnupg() as gpg:
        gpg("--quick-gen-key", "ann", "future-default")
        gpg("--quick-gen-key", "bob", "future-default", passphrase="")
        past = "--faked-system-time=20200101T000000"
        gpg(past, "--quick-gen-key", "old", "future-default", "default", "1d", passphrase="")
        exports = {
            "ann": ("--armor", "--export", "ann"),
            "bob": ("--export", "bob"),
            "old": ("--export", "old"),
            "ann_secret": ("--export-secret-keys", "ann"),
            "bob_secret": ("--armor", "--export-secret-keys", "bob"),
        }
        for name, arguments in exports.items():
            (folder / name).write_bytes(gpg(*arguments))
        yield SimpleNamespace(gpg=gpg, **{name: folder / name for name in exports})


def decrypted(path, *key):
    return ff.rows([{"file": path}]).decrypt_pgp(*key).exchange(ff.read)


@pytest.mark.parametrize("armor", [False, True])
def test_only_the_ciphertext_is_published(keys, armor):
    name = "x.csv.asc" if armor else "x.csv.pgp"
    stats = ff.rows(ROWS).save("x.csv").encrypt_pgp([keys.ann, keys.bob], armor=armor).go()
    assert os.listdir() == [name]
    assert (stats.loaded, stats.results) == (1, [{"file": name, "filename": name, "rows": 1}])
    assert Path(name).read_bytes().startswith(b"-----BEGIN PGP MESSAGE") == armor
    assert keys.gpg("--decrypt", name) == CSV
    key = (keys.ann_secret, PASSWORD) if armor else (keys.bob_secret.read_text(),)
    assert decrypted(name, *key).to_list() == ROWS


@pytest.mark.parametrize("inside", [False, True])
def test_files_that_workers_saved(keys, inside):
    def encrypt(p):
        return p.encrypt_pgp(keys.bob)

    def worker(p):
        return encrypt(p.save("{worker}.csv")) if inside else p.save("{worker}.csv")

    pipeline = ff.rows(ROWS).spread(worker, workers=2, executor="thread")
    (pipeline if inside else encrypt(pipeline)).go()
    assert sorted(os.listdir()) == ["0.csv.pgp", "1.csv.pgp"]


def test_to_and_from_a_server(keys, sshd, tmp_path):
    folder = f"sftp://127.0.0.1:{sshd.port}{tmp_path}"
    ff.rows(ROWS).save(f"{folder}/x.csv").encrypt_pgp(keys.bob).go()
    assert os.listdir() == ["x.csv.pgp"]
    (row,) = ff.ssh("127.0.0.1", tmp_path, port=sshd.port).decrypt_pgp(keys.bob_secret).to_list()
    assert ff.read(row).to_list() == ROWS  # after the run, too


def test_the_ciphertext_is_uploaded_with_the_sinks_login(keys, web):
    web.routes["/x.csv.pgp"] = (201, {}, b"")
    url = web.url.replace("//", "//ann:hush@")
    stats = ff.rows(ROWS).save(f"{url}/x.csv").encrypt_pgp(keys.bob).go()
    (sent,) = web.requests
    assert sent.headers["Authorization"] and keys.gpg("--decrypt", input=sent.body) == CSV
    assert "hush" not in stats.to_json()


def test_a_file_that_was_there_stays(keys):
    Path("a.csv").write_bytes(CSV)
    pipeline = ff.rows([{"file": "a.csv"}]).encrypt_pgp(keys.ann, to="out")
    assert pipeline.head() and os.listdir() == ["a.csv"]
    assert pipeline.to_list() == [{"file": "out/a.csv.pgp", "filename": "a.csv.pgp"}]
    assert keys.gpg("--decrypt", "out/a.csv.pgp") == Path("a.csv").read_bytes()


def test_a_failure_leaves_the_old_ciphertext_and_no_plain_text(keys):
    Path("x.csv.pgp").write_text("old")
    saved = ff.rows(ROWS).save("x.csv")
    for pipeline, message in [
        (saved.encrypt_pgp([keys.ann, keys.old]), "expired"),
        (saved.encrypt_pgp([keys.ann, __file__]), "holds no public PGP key"),
        (saved.encrypt_pgp("nothing.asc"), "no key file"),
        (saved.encrypt_pgp(keys.ann).add_field("n", lambda row: 1 / 0), "division"),
    ]:
        with pytest.raises(ff.Error, match=message):
            pipeline.go()
        assert os.listdir() == ["x.csv.pgp"] and Path("x.csv.pgp").read_text() == "old"


def test_a_kill_leaves_no_plain_text(keys):
    job = f"""
    import os
    def rows():
        yield from [{{"note": "plain words" * 9000}}] * 3
        os.kill(os.getpid(), 9)
    ff.rows(rows).save("x.csv").encrypt_pgp({str(keys.bob)!r}).go()
    """
    assert python(script(job)).returncode == -signal.SIGKILL
    deadline = time.monotonic() + 30
    while os.listdir() != ["job.py"] and time.monotonic() < deadline:
        time.sleep(0.02)
    assert os.listdir() == ["job.py"]


def test_reads_what_gpg_signed_and_encrypted(keys):
    Path("a.CSV.GPG").write_bytes(keys.gpg("-u", "ann", "-r", "bob", "-se", input=CSV))
    assert decrypted("a.CSV.GPG", keys.bob_secret).to_list() == ROWS


@pytest.mark.parametrize("damage", ["changed", "cut", "plain", "signed"])
def test_no_row_comes_from_a_message_that_is_not_intact(keys, damage):
    text = b"id\n" + random.Random(1).randbytes(300_000).hex("\n", 8).encode()
    whole = keys.gpg("-z0", "-r", "bob", "-e", input=text)
    damaged = {
        "changed": whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:],
        "cut": whole[:-99],
        "plain": text,
        "signed": keys.gpg("-u", "bob", "--sign", input=CSV),
    }
    Path("a.csv.pgp").write_bytes(damaged[damage])
    message = "damaged, cut short" if damage in ("changed", "cut") else "not an encrypted"
    with pytest.raises(ff.Error, match=f"a.csv.pgp: it is {message}"):
        decrypted("a.csv.pgp", keys.bob_secret).head(1)


def test_a_long_message_streams_and_is_checked_first(keys):
    whole = keys.gpg("-z0", "-r", "bob", "-e", input=b"n\n" + (b"x" * 99_999 + b"\n") * 100)
    Path("a.csv.pgp").write_bytes(whole)
    assert decrypted("a.csv.pgp", keys.bob_secret).go().loaded == 100
    Path("a.csv.pgp").write_bytes(whole[:-99])
    with pytest.raises(ff.Error, match="cut short"):
        decrypted("a.csv.pgp", keys.bob_secret).head(1)


def test_a_wrong_key_or_passphrase(keys):
    Path("a.csv.pgp").write_bytes(keys.gpg("-r", "ann", "-e", input=CSV))
    Path("out.csv").write_text("old")
    for key, message in [
        ((keys.ann_secret, "hush"), "passphrase is wrong"),
        ((keys.ann_secret,), "passphrase is wrong or missing"),
        ((keys.bob_secret,), "for another key"),
        ((keys.ann,), "holds no secret PGP key"),
    ]:
        with pytest.raises(ff.Error, match=message) as caught:
            decrypted("a.csv.pgp", *key).save("out.csv").go()
        assert "hush" not in str(caught.value)
    assert Path("out.csv").read_text() == "old"


def test_to_a_signed_url_leaves_nothing_here(keys, web):
    web.routes["/box/a%252Fb.csv.pgp"] = (201, {}, b"")
    saved = ff.rows([{"c": "a/b"}]).save("out/{c}.csv")
    [row] = saved.encrypt_pgp(keys.bob, to=f"{web.url}/box?sig=1").to_list()
    assert web.requests[0].path == "/box/a%252Fb.csv.pgp?sig=1"
    assert row["filename"] == "a%2Fb.csv.pgp" and not os.listdir()


def test_more_files_than_descriptors(keys):
    old = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, old[1]))
    try:
        ff.rows([{"n": n} for n in range(60)]).save("out/{n}.csv").encrypt_pgp(keys.bob).go()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, old)
    assert sorted(os.listdir("out")) == sorted(f"{n}.csv.pgp" for n in range(60))


def test_on_the_command_line(keys, monkeypatch, capsys):
    Path("in.csv").write_bytes(CSV)
    monkeypatch.setenv("PHRASE", PASSWORD)
    encrypt = ["run", "-q", "in.csv", "--encrypt-for", str(keys.ann)]
    assert main(encrypt) == 2 and "plain words" not in capsys.readouterr().out
    assert main([*encrypt, "-o", "out/{id}.parquet"]) == 0
    assert os.listdir("out") == ["1.parquet.pgp"]
    decrypt = ["run", "-q", "out/*.pgp", "-o", "back.csv"]
    assert main(decrypt) == 2 and "--decrypt-with" in capsys.readouterr().err
    assert main([*decrypt, "--decrypt-with", str(keys.ann_secret), "--passphrase-env=PHRASE"]) == 0
    assert Path("back.csv").read_bytes() == CSV


def test_failed_rows_are_encrypted_too(keys, monkeypatch):
    monkeypatch.setenv("PHRASE", PASSWORD)
    Path("in.csv").write_text("id,qty\n1,2\n2,plain words\n")
    run = ["run", "-q", "in.csv", "--as-int=qty", "-o", "out/o.csv", f"--encrypt-for={keys.ann}"]
    assert main([*run, "--rejects", "-"]) == 2
    assert main([*run, "--rejects", "out/failed.csv"]) == 0
    assert sorted(os.listdir("out")) == ["failed.csv.pgp", "o.csv.pgp"]
    key = [f"--decrypt-with={keys.ann_secret}", "--passphrase-env=PHRASE"]
    assert main(["run", "-q", "out/failed.csv.pgp", "-o", "back.csv", *key]) == 0
    assert [row["qty"] for row in ff.csv("back.csv")] == ["plain words"]


@pytest.mark.parametrize("target", ["-", "/dev/stdout", io.BytesIO()])
def test_plain_text_never_goes_to_a_stream(keys, target):
    with pytest.raises(ff.UsageError, match="would get the plain text"):
        ff.rows(ROWS).save(ff.sinks.Csv(target)).encrypt_pgp(keys.bob)


@pytest.fixture(params=["short", "long"])
def length(request, monkeypatch):
    """A long message is checked in another way."""
    if request.param == "long":
        monkeypatch.setattr("fanfold.pgp.gnupg._SHORT", 0)


def test_a_bad_signature_of_a_known_key_ends_the_run(keys, length):
    signed = keys.gpg("-z0", "-u", "ann", "--sign", input=CSV)
    for name, inner in [("good", signed), ("bad", signed.replace(b"plain", b"other"))]:
        message = keys.gpg("-z0", "--no-literal", "-r", "bob", "-e", input=inner)
        Path(f"{name}.csv.pgp").write_bytes(message)
    both = keys.bob_secret.read_bytes() + keys.ann.read_bytes()
    for key in (both, keys.bob_secret):
        assert decrypted("good.csv.pgp", key).to_list() == ROWS
    with pytest.raises(ff.Error, match="signature .* is bad"):
        decrypted("bad.csv.pgp", both).save("out.csv").go()
    assert not Path("out.csv").exists()


def test_packets_around_a_message(keys, length):
    message = keys.gpg("-u", "ann", "-r", "bob", "-se", input=CSV)
    Path("forged").write_bytes(b"id\nforged\n" * 99_000)
    loose = keys.gpg("-z0", "-o", "-", "--store", "forged")
    for data in (message + message, message + loose, loose + message):
        Path("a.csv.pgp").write_bytes(data)
        seen = []
        with pytest.raises(ff.Error, match="Could not decrypt"):
            decrypted("a.csv.pgp", keys.bob_secret).save(seen.append).go()
        assert seen in ([], ROWS)


def test_a_key_that_is_taken_for_a_path_is_not_shown(keys):
    body = "".join(keys.bob_secret.read_text().splitlines()[2:-2])
    with pytest.raises(ff.UsageError, match="no key file") as caught:
        decrypted("a.csv.pgp", body).go()
    assert body[:20] not in str(caught.value)
