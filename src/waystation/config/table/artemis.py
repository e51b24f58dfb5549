"""The part of an Artemis broker.xml that is read. Attributes and child elements are treated alike."""

from typing import Final

from waystation.config import values as v
from waystation.config.table.rules import (
    AUDIT,
    JAVA,
    UNSUPPORTED,
    Rule,
    element,
    honoured,
    many,
    one,
    refused,
    unsupported,
    without_effect,
)

_TUNING: Final = "it tunes Artemis's own journal, paging or threads"
_UNREAD: Final = Rule(UNSUPPORTED, "it is not read from an Artemis file; an activemq.xml can say more", "warning")
_NETWORK: Final = "link brokers with a <networkConnector> in an activemq.xml"
_CLIENTS: Final = "name both brokers of a pair in the clients' failover: URL"

ELEMENTS: Final = {
    **element(
        "Artemis configuration",
        one("core", "Artemis core"),
        one("jms", "Artemis jms"),
        refused("include", "XInclude is not followed; put the text in this file"),
    ),
    **element(
        "Artemis core",
        honoured("name", v.name),
        honoured("persistence-enabled security-enabled", v.boolean),
        honoured("populate-validated-user", v.boolean, "populate_user_id"),
        honoured("journal-directory", v.name, text="holds Waystation's journal, and must hold none of Artemis's"),
        honoured("journal-file-size", v.size, "segment_bytes"),
        honoured("global-max-size", v.size_or_none),
        one("acceptors", "Artemis acceptors"),
        one("addresses", "Artemis addresses"),
        one("queues", "Artemis anycast"),
        one("address-settings", "Artemis address-settings"),
        one("security-settings", "Artemis security-settings"),
        one("ha-policy", "Artemis ha-policy"),
        without_effect(
            "bindings-directory paging-directory large-messages-directory node-manager-lock-directory",
            "everything is kept in journal-directory",
        ),
        without_effect(
            "journal-type journal-datasync journal-min-files journal-pool-files journal-device-block-size "
            "journal-buffer-timeout journal-buffer-size journal-max-io journal-compact-min-files "
            "journal-compact-percentage journal-sync-transactional journal-sync-non-transactional "
            "journal-lock-acquisition-timeout create-bindings-dir create-journal-dir page-sync-timeout "
            "disk-scan-period max-disk-usage global-max-messages thread-pool-max-size scheduled-thread-pool-max-size "
            "critical-analyzer critical-analyzer-timeout critical-analyzer-check-period critical-analyzer-policy "
            "message-expiry-scan-period purge-page-folders jmx-management-enabled max-redelivery-records",
            _TUNING,
        ),
        without_effect("id-cache-size persist-id-cache", AUDIT),
        without_effect("connectors broadcast-groups discovery-groups cluster-user cluster-password", _CLIENTS),
        unsupported("cluster-connections", f"a pair needs none; otherwise {_NETWORK}"),
        refused("bridges federations broker-connections", _NETWORK),
        refused("diverts", "use a <compositeQueue> or <compositeTopic> in an activemq.xml"),
        refused("store", "use journal-directory, or <jdbcPersistenceAdapter> in an activemq.xml"),
        refused("wildcard-addresses", "the parts of a name are always separated by dots"),
        refused("mask-password", "use a ${placeholder} and set it in the environment", "false"),
        refused("include", "XInclude is not followed; put the text in this file"),
        refused(
            "broker-plugins remoting-incoming-interceptors remoting-outgoing-interceptors connector-services "
            "password-codec",
            JAVA,
        ),
        others=_UNREAD,
    ),
    **element("Artemis jms", many("queue topic", "Artemis queue")),
    **element("Artemis acceptors", many("acceptor", "Artemis acceptor")),
    **element("Artemis acceptor", honoured("name", v.name)),
    **element(
        "an acceptor's URI",
        honoured("protocols", v.words, text="several are served as by auto:; CORE and HORNETQ are not spoken"),
        honoured("connectionsAllowed", v.limit, "maximum_connections"),
        honoured("sslEnabled", v.boolean, "tls"),
        honoured("needClientAuth", v.boolean, "need_client_auth"),
        honoured("wantClientAuth", v.boolean, "want_client_auth"),
        honoured("enabledProtocols", v.tls_protocols, "tls_protocols"),
        honoured("keyStorePath", v.name, "keyStore", "the same on every acceptor with TLS"),
        honoured("trustStorePath", v.name, "trustStore", "the same on every acceptor with TLS"),
        honoured("keyStorePassword trustStorePassword", v.password),
        honoured("supportAdvisory", v.boolean, text="advisories are sent unless every acceptor has false"),
        without_effect(
            "tcpSendBufferSize tcpReceiveBufferSize tcpNoDelay useEpoll useKQueue amqpCredits amqpLowCredits "
            "amqpMinLargeMessageSize amqpDuplicateDetection suppressInternalManagementObjects directDeliver "
            "batchDelay remotingThreads sslProvider keyStoreType trustStoreType keyStoreProvider trustStoreProvider",
            "it tunes Netty",
        ),
        unsupported("anycastPrefix multicastPrefix", "each protocol has ActiveMQ Classic's prefixes"),
        unsupported("enabledCipherSuites", "OpenSSL's secure defaults apply"),
        refused("securityDomain saslMechanisms saslLoginConfigScope crlPath", "every acceptor has the same logins"),
        refused("verifyHost", "a client's certificate is not matched against its address", "false"),
    ),
    **element("Artemis addresses", many("address", "Artemis address")),
    **element(
        "Artemis address",
        honoured("name", v.name),
        one("anycast", "Artemis anycast"),
        one("multicast", "Artemis anycast"),
    ),
    **element("Artemis anycast", many("queue", "Artemis queue"), text="also <multicast> and <queues>"),
    **element(
        "Artemis queue",
        honoured("name address", v.name),
        one("filter", "Artemis filter"),
        unsupported("durable", "a persistent message is stored whatever queue it is in", "true"),
        refused("user", "use <security-settings>"),
        others=_UNREAD,
    ),
    **element("Artemis filter", honoured("string", v.selector)),
    **element("Artemis address-settings", many("address-setting", "Artemis address-setting")),
    **element(
        "Artemis address-setting",
        honoured("match dead-letter-address", v.name),
        without_effect(
            "max-size-bytes max-size-messages page-size-bytes page-limit-bytes page-limit-messages "
            "max-read-page-messages max-read-page-bytes message-counter-history-day-limit",
            _TUNING,
        ),
        without_effect("expiry-address", "expired messages go to the dead-letter address"),
        unsupported("redelivery-delay max-delivery-attempts", "OpenWire clients have their own redelivery policy", "0"),
        unsupported("address-full-policy", "a backlog beyond the memory limit stays on disk", "page"),
        unsupported(
            "auto-create-queues auto-create-addresses auto-create-jms-queues auto-create-jms-topics",
            "whoever has the right creates a destination by using it",
            "true",
        ),
        unsupported("auto-delete-queues auto-delete-addresses", "idle destinations are kept", "false"),
        others=_UNREAD,
    ),
    **element(
        "Artemis security-settings",
        many("security-setting", "Artemis security-setting"),
        refused("security-setting-plugin role-mapping", "name the roles in each <permission>"),
    ),
    **element(
        "Artemis security-setting",
        honoured("match", v.name, text="the most specific match applies alone"),
        many("permission", "Artemis permission"),
    ),
    **element(
        "Artemis permission",
        honoured("type", v.name, text="send, consume, and createDurableQueue together with deleteDurableQueue"),
        honoured("roles", v.groups),
    ),
    **element(
        "Artemis ha-policy",
        one("shared-store", "Artemis shared-store"),
        without_effect("live-only primary-only", "a broker with no standby needs no policy"),
        refused("replication", "use <shared-store>, or PostgreSQL from an activemq.xml"),
    ),
    **element(
        "Artemis shared-store",
        *(one(name, "Artemis primary") for name in ("master", "primary", "slave", "backup")),
        refused("colocated", "run the backup as a process of its own"),
    ),
    **element(
        "Artemis primary",
        honoured("failover-on-shutdown", v.boolean, "failover_on_shutdown"),
        honoured("allow-failback", v.boolean, "allow_failback"),
        without_effect("wait-for-activation failback-delay", "a broker takes over as soon as the store is free"),
        unsupported("restart-backup", "after a failback the backup always stands by again", "true"),
        refused("scale-down", "a backup serves the messages itself"),
        text="also <master>, <slave> and <backup>",
    ),
}
