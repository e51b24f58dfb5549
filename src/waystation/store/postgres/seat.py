"""The door to the PostgreSQL store. It works without asyncpg for as long as it takes to say that it is missing."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from waystation.model.errors import StoreError
from waystation.model.settings.persistence import PostgresSettings
from waystation.model.store import Store

if TYPE_CHECKING:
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
        if find_spec("asyncpg") is None:
            raise StoreError("the PostgreSQL store needs asyncpg: pip install 'waystation[postgresql]'")
        from waystation.store.postgres.database import Database
        from waystation.store.postgres.election import Election
        from waystation.store.postgres.store import PostgresStore

        term = await Election(Database(self._settings, self.description), self._wipe, on_standby).win()
        self._store = PostgresStore(term, self._limit_bytes, self._on_failure)
        return self._store

    async def release(self, stopping: bool = True) -> None:
        store, self._store = self._store, None
        if store is not None:
            await store.close()


def _describe(dsn: str) -> str:
    """A password can stand before an `@` or among the options, and may hold either sign unescaped."""
    address, _, options = dsn.partition("://")[2].partition("?")
    return "PostgreSQL" if "@" in options else f"PostgreSQL at {address.rpartition('@')[2]}"
