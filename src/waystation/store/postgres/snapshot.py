"""A snapshot of the tables: one read-only transaction, which holds no master up."""

from typing import Final

from waystation.model.errors import StoreError
from waystation.store.postgres.database import AwayError, Connection, Database
from waystation.store.postgres.tables import require_format
from waystation.store.snapshot import Snapshot, StoredMessage, Take

_MESSAGES: Final = """
    SELECT number, queue, priority, expiration, octet_length(data), CASE WHEN $1 THEN data ELSE '' END
    FROM {messages} ORDER BY number
"""
_DISK_BYTES: Final = "SELECT pg_total_relation_size($1::text::regclass) + pg_total_relation_size($2::text::regclass)"


async def read_tables(database: Database, take: Take, with_bodies: bool) -> Snapshot:
    try:
        with database.sorting_failures():
            connection = await database.connect()
            try:
                async with connection.transaction(isolation="repeatable_read", readonly=True):
                    return await _read(database, connection, take, with_bodies)
            finally:
                connection.terminate()
    except AwayError as error:
        raise StoreError(f"Cannot read {database.description}: {error}") from None


async def _read(database: Database, connection: Connection, take: Take, with_bodies: bool) -> Snapshot:
    tables = database.tables
    if await connection.fetchval("SELECT to_regclass($1) IS NULL", tables["master"]):
        raise StoreError(f"There is no store in {database.description}: it has no table {tables['master']}")
    require_format(database.description, tables, await connection.fetchval(database.sql("SELECT format FROM {master}")))
    (master,) = await connection.fetch(database.sql("SELECT identity, last_number, epoch FROM {master}"))
    records = await connection.fetch(database.sql("SELECT key, value FROM {records}"))
    async for row in connection.cursor(database.sql(_MESSAGES), with_bodies, prefetch=50 if with_bodies else 10_000):
        take(StoredMessage(*row))
    return Snapshot(
        master["identity"],
        master["last_number"],
        {row["key"]: row["value"] for row in records},
        epoch=master["epoch"],
        disk_bytes=await connection.fetchval(_DISK_BYTES, tables["messages"], tables["records"]),
    )
