"""Persistence adapters, their lockers and their data sources."""

from typing import Final

from waystation.config import values as v
from waystation.config.table.rules import (
    AUDIT,
    JVM,
    WITHOUT_EFFECT,
    Rule,
    element,
    honoured,
    one,
    refused,
    skipped,
    unsupported,
    without_effect,
)

_KAHADB: Final = "it tunes KahaDB, and the journal here is not KahaDB"
_JDBC: Final = "it tunes ActiveMQ's own tables and queries"
_INSTEAD: Final = (
    "use <kahaDB>, on a shared directory for a standby, or <jdbcPersistenceAdapter> with PostgreSQL, "
    "and drain the old store over a bridge"
)
_LOCKING: Final = {
    **one("locker"),
    **without_effect("lockKeepAlivePeriod", "a master checks its epoch before every confirmation"),
    **without_effect("brokerName brokerService usageManager scheduledThreadPoolExecutor", JVM),
    **unsupported("useLock", "the store is always locked", "true"),
}
_LOCKER: Final = {
    **honoured("failIfLocked", v.boolean, "fail_if_locked"),
    **without_effect("name lockable", JVM),
}
_STANDBY: Final = without_effect("lockAcquireSleepInterval", "a standby takes over as soon as the lock is free")
_DATABASE_LOCKER: Final = without_effect(
    "createTablesOnStartup dataSource statements queryTimeout leaseHolderId maxAllowableDiffFromDBTime "
    "exceptionHandler",
    "the lease is kept in the store's database, by the database's clock",
)

ELEMENTS: Final = {
    **element(
        "kahaDB",
        honoured("directory", v.path, text="holds Waystation's journal; dataDirectory/brokerName/KahaDB if not given"),
        honoured("journalMaxFileLength", v.size, "segment_bytes"),
        _LOCKING,
        without_effect(
            "enableJournalDiskSyncs journalDiskSyncInterval journalDiskSyncStrategy",
            "a confirmed message is always synced",
        ),
        without_effect(
            "checkForCorruptJournalFiles checksumJournalFiles", "every record has a checksum that is checked"
        ),
        without_effect("failoverProducersAuditDepth maxFailoverProducersToTrack", AUDIT),
        without_effect(
            "archiveCorruptedIndex checkpointInterval cleanupInterval cleanupOnStop compactAcksAfterNoGC "
            "compactAcksIgnoresStoreGrowth concurrentStoreAndDispatchQueues concurrentStoreAndDispatchTopics "
            "dataFileFactory databaseLockedWaitDelay enableAckCompaction enableIndexDiskSyncs enableIndexPageCaching "
            "enableIndexRecoveryFile enableIndexWriteAsync enableSubscriptionStatistics "
            "forceRecoverIndex indexCacheSize "
            "indexDirectory indexLFUEvictionFactor indexWriteBatchSize journalMaxWriteBatchSize maxAsyncJobs "
            "preallocationScope preallocationStrategy transactionIdTransformer useIndexLFRUEviction",
            _KAHADB,
        ),
        unsupported("ignoreMissingJournalfiles", "damage stops the start; run waystation store repair", "false"),
        unsupported("archiveDataLogs directoryArchive", "used segments are recycled, not archived", "false"),
        unsupported("purgeRecoveredXATransactionStrategy", "prepared transactions are always kept", "never"),
        role="store",
    ),
    **element(
        "mKahaDB",
        honoured("directory", v.path),
        _LOCKING,
        without_effect("filteredPersistenceAdapters", "all destinations share one journal, in mKahaDB's directory"),
        without_effect(
            "journalMaxFileLength journalWriteBatchSize journalCleanupInterval checkForCorruption entries defaultEntry",
            _KAHADB,
        ),
        role="store",
        text="one journal for all destinations",
    ),
    **element("memoryPersistenceAdapter", role="store", others=Rule(WITHOUT_EFFECT, JVM)),
    **element(
        "jdbcPersistenceAdapter",
        one("dataSource"),
        one("statements"),
        honoured("createTablesOnStartup", v.boolean, "create_tables"),
        _LOCKING,
        one("databaseLocker", "locker"),
        _STANDBY,
        without_effect("auditRecoveryDepth enableAudit maxAuditDepth maxProducersToAudit", AUDIT),
        without_effect(
            "adapter changeAutoCommitAllowed cleanupPeriod dataDirectory dataDirectoryFile directory ds lockDataSource "
            "maxRows networkTimeout queryTimeout transactionIsolation useExternalMessageReferences wireFormat",
            _JDBC,
        ),
        unsupported("useDatabaseLock", "the store is always locked", "true"),
        role="store",
        text="PostgreSQL only",
    ),
    **element("statements", honoured("tablePrefix", str, "table_prefix"), others=Rule(WITHOUT_EFFECT, _JDBC)),
    **element(
        "dataSource",
        honoured("url URL jdbcUrl", v.name, "url"),
        honoured("username user", str, "user"),
        honoured("password", v.password),
        honoured("serverName serverNames", v.words, "hosts"),
        honoured("portNumber portNumbers", v.words, "ports"),
        honoured("databaseName", v.name),
        honoured("sslMode sslmode", v.name, "sslmode"),
        honoured("ssl", v.boolean),
        one("constructor-arg", "dataSource"),
        one("targetDataSource", "dataSource"),
        without_effect("driverClassName driverClass dataSourceClassName", "the URL decides"),
        refused(
            "connectionProperties dataSourceProperties properties sslRootCert sslCert sslKey currentSchema",
            "put the connection's properties in its jdbc:postgresql: URL",
        ),
        text="a bean of any class named ...DataSource, or HikariConfig",
        others=Rule(WITHOUT_EFFECT, "it tunes a Java connection pool"),
    ),
    **element(
        "jdbc:postgresql:",
        honoured("user sslmode sslrootcert sslcert sslkey"),
        honoured("password sslpassword", v.password),
        honoured("ssl", v.boolean, text="true is sslmode=verify-full"),
        honoured("currentSchema", v.name, "search_path"),
        honoured("ApplicationName", str, "application_name"),
        without_effect(
            "targetServerType connectTimeout loginTimeout socketTimeout tcpKeepAlive "
            "reWriteBatchedInserts prepareThreshold",
            "it tunes the JDBC driver",
        ),
        role="options",
    ),
    **element(
        "shared-file-locker", _LOCKER, _STANDBY, without_effect("directory", "the lock is in the store"), role="locker"
    ),
    **element("database-locker", _LOCKER, _STANDBY, _DATABASE_LOCKER, role="locker"),
    **element("transact-database-locker", _LOCKER, _STANDBY, _DATABASE_LOCKER, role="locker"),
    **element(
        "lease-database-locker",
        _LOCKER,
        honoured("lockAcquireSleepInterval", v.positive, "lease_ms", "the length of the lease"),
        _DATABASE_LOCKER,
        role="locker",
    ),
    **skipped(
        "store",
        refused(
            "replicatedLevelDB levelDB levelDBPersistenceAdapter amqPersistenceAdapter amqPersistenceAdapterFactory "
            "kahaPersistenceAdapter journaledJDBC journalPersistenceAdapter journalPersistenceAdapterFactory",
            _INSTEAD,
        ),
    ),
}
