"""The door to the PostgreSQL store. It works without asyncpg for as long as it takes to say that it is missing."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from waystation.model.errors import StoreError
from waystation.model.settings.persistence import PostgresSettings
from waystation.model.store import Store
from waystation.store.snapshot import Snapshot, Take

if TYPE_CHECKING:
    from waystation.store.postgres.database import Database
    from waystation.store.postgres.store import PostgresStore


class PostgresSeat:
    def __init__(
        self, settings: PostgresSettings, limit_bytes: int, on_failure: Callable[[StoreError], None], wipe: bool = False
    ) -> None:
        self.description = _describe(settings.dsn)
        self._settings = settings
        self._limit_bytes = limit_bytes
        self._on_failure = on_failure
        self._wipe = wipe
        self._store: PostgresStore | None = None

    async def acquire(self, on_standby: Callable[[], None]) -> Store:
        database = _database(self._settings)
        from waystation.store.postgres.election import Election
        from waystation.store.postgres.store import PostgresStore

        term = await Election(database, self._wipe, on_standby).win()
        self._store = PostgresStore(term, self._limit_bytes, self._on_failure)
        return self._store

    async def release(self, stopping: bool = True) -> None:
        store, self._store = self._store, None
        if store is not None:
            await store.close()


async def read_postgres(settings: PostgresSettings, take: Take, with_bodies: bool) -> Snapshot:
    database = _database(settings)
    from waystation.store.postgres.snapshot import read_tables

    return await read_tables(database, take, with_bodies)


def _database(settings: PostgresSettings) -> "Database":
    if find_spec("asyncpg") is None:
        raise StoreError("the PostgreSQL store needs asyncpg: pip install 'waystation[postgresql]'")
    from waystation.store.postgres.database import Database

    return Database(settings, _describe(settings.dsn))


def _describe(dsn: str) -> str:
    """A password can stand before an `@` or among the options, and may hold either sign unescaped."""
    address, _, options = dsn.partition("://")[2].partition("?")
    return "PostgreSQL" if "@" in options else f"PostgreSQL at {address.rpartition('@')[2]}"
