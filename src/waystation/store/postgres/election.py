"""Waits for the store, and claims it.

Timing decides only *when* a standby claims. That no two masters ever commit rests on the claim alone: it raises the
epoch in the one row that every commit must update first.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from typing import Final

import asyncpg

from waystation.model.errors import StoreError
from waystation.store.postgres.database import RETRY_SECONDS, SESSIONS_OF, AwayError, Connection, Database
from waystation.store.postgres.tables import CREATE, FORMAT, require_format
from waystation.store.postgres.term import Term

log: Final = logging.getLogger(__name__)

GRACE_SECONDS: Final = 0.4
"""How long a master whose connections are gone has to come back. After a database restart it has a whole lease."""

_CREATION_LOCK: Final = int.from_bytes(b"waystatn")
_WATCH: Final = f"""
    SELECT epoch, holder, lease_until, lease_until < clock_timestamp() AS expired,
        server_started <> pg_postmaster_start_time() AS restarted,
        EXISTS (SELECT FROM {SESSIONS_OF} holder) AS connected
    FROM {{master}}
"""
_CLAIM: Final = """
    UPDATE {master} SET epoch = epoch + 1, holder = $3, session = 0, batch = 0,
        lease_until = clock_timestamp() + make_interval(secs => $4), server_started = pg_postmaster_start_time()
    WHERE epoch = $1 AND lease_until = $2
    RETURNING epoch
"""


class Election:
    def __init__(self, database: Database, wipe: bool, on_standby: Callable[[], None]) -> None:
        self._database = database
        self._wipe = wipe
        self._on_standby: Callable[[], None] | None = on_standby
        self._was_away = False

    async def win(self) -> Term:
        complaint = ""
        while True:
            try:
                with self._database.sorting_failures():
                    return await self._stand()
            except AwayError as error:
                if str(error) != complaint:
                    complaint = str(error)
                    log.warning("Waiting for %s: %r", self._database.description, complaint)
            self._was_away = True
            self._announce()
            await asyncio.sleep(2 * RETRY_SECONDS)

    async def _stand(self) -> Term:
        connection = await self._database.connect()
        try:
            async with asyncio.timeout(3 * self._database.timeout_seconds):
                await self._prepare_tables(connection)
            while True:
                seen = await self._await_vacancy(connection)
                claim = (seen["epoch"], seen["lease_until"], self._database.holder, self._database.lease_seconds)
                won = await self._database.fence(connection, seen["holder"], _CLAIM, *claim)
                if won is not None:
                    term = Term(self._database, connection, won["epoch"])
                    if await term.begin(self._wipe):
                        return term
        except BaseException:
            connection.terminate()
            raise

    async def _await_vacancy(self, connection: Connection) -> asyncpg.Record:
        database = self._database
        last_seen = time.monotonic()
        while True:
            (row,) = await connection.fetch(database.sql(_WATCH), timeout=database.timeout_seconds)
            if row["holder"] in (None, database.holder):
                return row
            if row["connected"] and not row["expired"]:
                if database.settings.fail_if_locked:
                    raise StoreError(f"{database.description} is in use: another broker is its master")
                self._was_away = False
                last_seen = time.monotonic()
                self._announce()
            elif self._was_away or row["restarted"]:
                # The lease ran while nobody could renew it.
                if time.monotonic() - last_seen >= database.lease_seconds:
                    return row
                if not database.settings.fail_if_locked:  # one that refuses to stand by still waits this out
                    self._announce()
            elif row["expired"] or time.monotonic() - last_seen >= GRACE_SECONDS:
                return row
            await asyncio.sleep(RETRY_SECONDS)

    def _announce(self) -> None:
        on_standby, self._on_standby = self._on_standby, None
        if on_standby is not None:
            on_standby()

    async def _prepare_tables(self, connection: Connection) -> None:
        database = self._database
        if not await self._exists(connection, "master"):
            async with connection.transaction():
                await connection.execute("SELECT pg_advisory_xact_lock($1)", _CREATION_LOCK)
                await self._create_tables(connection)
        found = await connection.fetchval(database.sql("SELECT format FROM {master}"))
        require_format(database.description, database.tables, found)

    async def _create_tables(self, connection: Connection) -> None:
        database = self._database
        if await self._exists(connection, "activemq_msgs"):
            raise StoreError(
                f"{database.description} holds ActiveMQ's own tables ({database.tables['activemq_msgs']}), which "
                "Waystation cannot read and has left untouched. Give Waystation another database or tablePrefix, "
                "and drain the old broker into it over a networkConnector with staticallyIncludedDestinations"
            )
        if not database.settings.create_tables:
            raise StoreError(
                f"{database.description} has no table {database.tables['master']}, and createTablesOnStartup is false. "
                "Start once with it set to true"
            )
        try:
            async with connection.transaction():
                await connection.execute(database.sql(CREATE))
        except asyncpg.DuplicateTableError:
            return  # another broker was quicker
        first_row = database.sql("INSERT INTO {master} (format, identity) VALUES ($1, $2)")
        await connection.execute(first_row, FORMAT, os.urandom(16).hex())

    async def _exists(self, connection: Connection, table: str) -> bool:
        return bool(await connection.fetchval("SELECT to_regclass($1) IS NOT NULL", self._database.tables[table]))
