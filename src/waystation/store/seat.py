"""The server's door to a store: it waits its turn, holds the store as master, and lets go."""

import os
from collections.abc import Callable
from typing import Protocol

from waystation.model.errors import StoreError
from waystation.model.settings.persistence import HaPolicy, JournalSettings, PostgresSettings, StoreSettings
from waystation.model.store import Store
from waystation.store.memory import MemoryStore
from waystation.store.snapshot import Snapshot, Take


class Seat(Protocol):
    """One term as master. To stand again after `release`, open a new seat."""

    description: str
    """For the log. It holds no password."""

    async def acquire(self, on_standby: Callable[[], None]) -> Store:
        """Returns when this broker is master. Calls `on_standby` once if it has to wait. May be cancelled."""

    async def release(self, stopping: bool = True) -> None:
        """Syncs the closed batches if it still may, drops the open one, and lets go.

        `stopping` tells a shutdown from stepping down.
        """


class MemorySeat:
    description = "memory (messages do not survive a restart)"

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes

    async def acquire(self, on_standby: Callable[[], None]) -> Store:
        return MemoryStore(os.urandom(16).hex(), self._limit_bytes)

    async def release(self, stopping: bool = True) -> None:
        """Nobody can be waiting for this store."""


def open_seat(
    settings: StoreSettings,
    limit_bytes: int,
    on_failure: Callable[[StoreError], None],
    ha_policy: HaPolicy | None = None,
    wipe: bool = False,
) -> Seat:
    """Touches nothing until `acquire`. A `limit_bytes` of 0 means no limit, and `wipe` empties the store once held.

    `on_failure` hears of what goes wrong between turns of the loop. After a DeposedError the server drops its
    clients, calls `release(stopping=False)` and opens a new seat.
    """
    seat: Seat
    if isinstance(settings, JournalSettings):
        from waystation.store.journal.seat import JournalSeat

        seat = JournalSeat(settings, limit_bytes, on_failure, ha_policy, wipe)
    elif isinstance(settings, PostgresSettings):
        from waystation.store.postgres.seat import PostgresSeat

        seat = PostgresSeat(settings, limit_bytes, on_failure, wipe)
    else:
        seat = MemorySeat(limit_bytes)
    return seat


async def read_store(settings: JournalSettings | PostgresSettings, take: Take, with_bodies: bool) -> Snapshot:
    """Needs no seat."""
    if isinstance(settings, JournalSettings):
        from waystation.store.journal.reading import open_directory, read_journal

        return read_journal(open_directory(str(settings.directory)), take, with_bodies)
    from waystation.store.postgres.seat import read_postgres

    return await read_postgres(settings, take, with_bodies)
