import os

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
