"""`persistenceAdapter`."""

import re
from pathlib import Path
from typing import Final
from urllib.parse import parse_qsl, quote, urlencode

from waystation.config.binding import Item, bind_options
from waystation.config.findings import Findings
from waystation.model.settings.persistence import JournalSettings, MemorySettings, PostgresSettings, StoreSettings

MIN_SEGMENT_BYTES: Final = 64 << 10
MAX_SEGMENT_BYTES: Final = 1 << 30

_URL: Final = re.compile(r"jdbc:postgresql:(?://(?P<hosts>[^/?]*)/?)?(?P<database>[^?]*)(?:\?(?P<query>.*))?", re.S)
_ONLY_POSTGRESQL: Final = "the only database is PostgreSQL; use a jdbc:postgresql: URL, or <kahaDB>"


def read_store(broker: Item, broker_directory: Path, findings: Findings) -> StoreSettings:
    adapter = broker.one("persistenceAdapter", "persistenceFactory")
    if not broker.get("persistent", True):
        if adapter and adapter.kind != "memoryPersistenceAdapter":
            findings.warning(adapter.place, f'<{adapter.kind}> is not used, since the broker has persistent="false"')
        return MemorySettings()
    if adapter is None:
        return JournalSettings(broker_directory / "KahaDB")
    if adapter.kind == "memoryPersistenceAdapter":
        return MemorySettings()
    locker = adapter.one("locker", "databaseLocker")
    if locker:
        adapter.values |= locker.values
    if adapter.kind == "jdbcPersistenceAdapter":
        return _postgres(adapter, findings)
    if locker and locker.kind != "shared-file-locker":
        findings.warning(
            locker.place, f"<{locker.kind}> is not supported for a journal, whose directory is locked instead"
        )
    return adapter.make(
        JournalSettings,
        directory=adapter.get("directory", broker_directory / ("mKahaDB" if adapter.kind == "mKahaDB" else "KahaDB")),
        segment_bytes=segment_bytes(adapter, findings),
    )


def segment_bytes(item: Item, findings: Findings) -> int:
    written: int = item.get("segment_bytes", JournalSettings.segment_bytes)
    used = min(max(written, MIN_SEGMENT_BYTES), MAX_SEGMENT_BYTES)
    if used != written:
        findings.warning(
            item.at("segment_bytes"), f"a journal segment has from 64 kb to 1 gb, so {used:,} bytes is used"
        )
    return used


def _postgres(adapter: Item, findings: Findings) -> StoreSettings:
    source = adapter.one("dataSource")
    if source is None:
        if "dataSource" not in adapter.places:
            findings.error(adapter.place, f"without a dataSource this means embedded Derby, but {_ONLY_POSTGRESQL}")
        return MemorySettings()
    while inner := source.one("constructor-arg", "targetDataSource"):
        inner.values |= source.values
        source = inner
    url = _url(source, findings)
    if url is None:
        return MemorySettings()
    match = _URL.fullmatch(url)
    if match is None:
        database = re.match(r"(jdbc:)?\w*:?", url)
        findings.error(source.at("url"), f"{database and database[0]!r} is not supported: {_ONLY_POSTGRESQL}")
        return MemorySettings()
    written = dict(parse_qsl(match["query"] or ""))
    options = {name: value for name, value in source.values.items() if name in ("user", "password", "ssl", "sslmode")}
    options |= bind_options("jdbc:postgresql:", written, source.at("url"), findings).values
    user, password = options.pop("user", ""), options.pop("password", "")
    if options.pop("ssl", False):
        options.setdefault("sslmode", "verify-full")
    statements = adapter.one("statements")
    prefix = statements.get("table_prefix", "") if statements else ""
    if statements and not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]{0,29}\.?)?", prefix):
        findings.error(statements.at("table_prefix"), "tablePrefix may have up to 30 letters, digits and underscores")
    dsn = (
        f"postgresql://{match['hosts'] or 'localhost'}/{match['database']}{'?' if options else ''}{urlencode(options)}"
    )
    return adapter.make(PostgresSettings, dsn=dsn, user=user, password=password, table_prefix=prefix)


def _url(source: Item, findings: Findings) -> str | None:
    if "url" in source.places:
        url: str | None = source.get("url")
        return url
    if not source.java_class.startswith("org.postgresql."):
        findings.error(source.place, f"the data source {source.java_class!r} has no url, and {_ONLY_POSTGRESQL}")
        return None
    hosts = source.get("hosts") or ("localhost",)
    ports = [*source.get("ports", ()), *["0"] * len(hosts)]
    addresses = ",".join(host if port == "0" else f"{host}:{port}" for host, port in zip(hosts, ports, strict=False))
    return f"jdbc:postgresql://{addresses}/{quote(source.get('databaseName', ''), safe='')}"
