"""Which store a broker uses."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class MemorySettings:
    """`persistent="false"`, or `memoryPersistenceAdapter`."""


@dataclass(frozen=True)
class JournalSettings:
    """What `kahaDB` becomes."""

    directory: Path
    segment_bytes: int = 32 << 20
    fail_if_locked: bool = False


@dataclass(frozen=True)
class PostgresSettings:
    """What `jdbcPersistenceAdapter` becomes."""

    dsn: str = field(repr=False)
    """A `postgresql://` URL."""
    user: str = ""
    password: str = field(default="", repr=False)
    table_prefix: str = ""
    create_tables: bool = True
    lease_ms: int = 5_000
    fail_if_locked: bool = False


@dataclass(frozen=True)
class HaPolicy:
    """An Artemis shared-store `ha-policy`."""

    primary: bool
    failover_on_shutdown: bool = False
    allow_failback: bool = True


StoreSettings = MemorySettings | JournalSettings | PostgresSettings
