"""The tables: their names, their format, and their creation."""

from typing import Final

from waystation.model.errors import StoreError

FORMAT: Final = 1

CREATE: Final = """
    CREATE TABLE {master} (
        only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
        format integer NOT NULL,
        identity text NOT NULL,
        last_number bigint NOT NULL DEFAULT 0,
        epoch bigint NOT NULL DEFAULT 0,
        holder bigint,
        session bigint NOT NULL DEFAULT 0,
        batch bigint NOT NULL DEFAULT 0,
        lease_until timestamptz NOT NULL DEFAULT now(),
        server_started timestamptz
    );
    CREATE TABLE {messages} (
        number bigint PRIMARY KEY,
        queue bigint NOT NULL,
        priority smallint NOT NULL,
        expiration bigint NOT NULL,
        data bytea NOT NULL
    );
    CREATE INDEX ON {messages} (queue, priority, number);
    -- A key may be longer than an index allows, so its SHA-256 stands in for it.
    CREATE TABLE {records} (digest bytea PRIMARY KEY, key bytea NOT NULL, value bytea NOT NULL);
"""

_MAX_NAME_BYTES: Final = 63


def table_names(prefix: str) -> dict[str, str]:
    """Quoted names for the placeholders in our SQL.

    ActiveMQ pastes its prefix into SQL unquoted, so there case does not count and `amq.` names a schema. So it is here.
    """
    names: dict[str, str] = {}
    for placeholder in ("master", "messages", "records", "activemq_msgs"):
        table = placeholder if placeholder == "activemq_msgs" else f"waystation_{placeholder}"
        parts = (prefix.lower() + table).split(".", 1)
        if not all(part.isprintable() and 0 < len(part.encode()) <= _MAX_NAME_BYTES for part in parts):
            raise StoreError(
                f"the table prefix {prefix!r} does not give printable names of 1 to {_MAX_NAME_BYTES} bytes"
            )
        names[placeholder] = ".".join('"' + part.replace('"', '""') + '"' for part in parts)
    return names


def require_format(description: str, tables: dict[str, str], found: int | None) -> None:
    if found is None:
        raise StoreError(f"{description} is damaged: {tables['master']} has lost its row")
    if found != FORMAT:
        raise StoreError(f"{description} has tables of format {found}; this release reads format {FORMAT}")
