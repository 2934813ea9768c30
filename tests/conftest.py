import os
import shutil

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests import servers

# Seeded and quick. HYPOTHESIS_PROFILE=long looks further, at random, and shrinks.
_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile(
    "quick", derandomize=True, max_examples=150, phases=[Phase.explicit, Phase.generate], **_common
)
settings.register_profile("long", max_examples=5000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def _postgresql_server():
    with servers.postgresql_server() as url:
        yield url


@pytest.fixture
def postgresql(_postgresql_server):
    """The URL of a PostgreSQL database with nothing in it."""
    import psycopg

    with psycopg.connect(_postgresql_server, autocommit=True) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return _postgresql_server.replace("postgresql:", "postgresql+psycopg:")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The URL of an empty database. A test that takes this runs on both kinds."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgresql")


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """An empty home folder, and no proxy, agent or credentials of the user's."""
    folder = tmp_path_factory.mktemp("home")
    for name, value in servers.local_environment(folder).items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
def web(home):
    """An HTTP server: see `servers.web_server`."""
    with servers.web_server() as server:
        yield server


@pytest.fixture(scope="session")
def _ssh_server():
    with servers.ssh_server() as server:
        yield server


@pytest.fixture
def sshd(_ssh_server, home):
    """An SFTP server for this machine's files, which ~/.ssh knows and has the key for."""
    (home / ".ssh").mkdir()
    shutil.copy(_ssh_server.known_hosts, home / ".ssh/known_hosts")
    shutil.copy(_ssh_server.key, home / ".ssh/id_ed25519")
    return _ssh_server


@pytest.fixture(scope="session")
def _s3_server():
    with servers.s3_server() as endpoint:
        yield endpoint


@pytest.fixture
def s3(_s3_server, home, monkeypatch):
    """The URL of an empty folder in a bucket on loopback."""
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", _s3_server)
    s3fs.S3FileSystem.clear_instance_cache()
    return f"s3://shop/{home.name}"
