"""Broker plugins."""

from typing import Final

from waystation.config import values as v
from waystation.config.table.policies import MATCHES
from waystation.config.table.rules import (
    JAVA,
    JVM,
    element,
    honoured,
    many,
    one,
    refused,
    skipped,
    unsupported,
    without_effect,
)

_WIRING: Final = without_effect("adminConnectionContext next brokerService", JVM)
_GROUP_CLASS: Final = without_effect("groupClass", "groups are matched by name")
_RIGHTS: Final = honoured("read write admin", v.groups) | _GROUP_CLASS | refused("readACLs writeACLs adminACLs", JAVA)
_JAAS: Final = honoured("configuration", v.name) | without_effect(
    "discoverLoginConfig", "login.config is looked for in activemq.conf, or at -D java.security.auth.login.config"
)

ELEMENTS: Final = {
    **element(
        "loggingBrokerPlugin",
        honoured("logAll", v.boolean, "log_all"),
        honoured("logConnectionEvents", v.boolean, "connection_events"),
        honoured("logSessionEvents", v.boolean, "session_events"),
        honoured("logTransactionEvents", v.boolean, "transaction_events"),
        honoured("logConsumerEvents", v.boolean, "consumer_events"),
        honoured("logProducerEvents", v.boolean, "producer_events"),
        honoured("logInternalEvents", v.boolean, "internal_events"),
        without_effect("logMessageEvents", "ActiveMQ ignores it too; use logProducerEvents and logConsumerEvents"),
        without_effect("perDestinationLogger", "there is one log"),
        _WIRING,
        role="plugin",
    ),
    **element(
        "timeStampingBrokerPlugin",
        honoured("zeroExpirationOverride", v.at_least_zero, "zero_expiration_override_ms"),
        honoured("ttlCeiling", v.at_least_zero, "ttl_ceiling_ms"),
        honoured("futureOnly", v.boolean, "future_only"),
        honoured("processNetworkMessages", v.boolean, "process_network_messages"),
        _WIRING,
        role="plugin",
    ),
    **element("statisticsBrokerPlugin", role="plugin"),
    **element("forcePersistencyModeBrokerPlugin", honoured("persistenceFlag", v.boolean), role="plugin"),
    **element("runtimeConfigurationPlugin", honoured("checkPeriod", v.at_least_zero), role="plugin"),
    **element(
        "redeliveryPlugin",
        honoured("fallbackToDeadLetter", v.boolean, "fallback_to_dead_letter"),
        honoured("sendToDlqIfMaxRetriesExceeded", v.boolean, "send_to_dlq_if_max_retries_exceeded"),
        one("redeliveryPolicyMap"),
        _WIRING,
        role="plugin",
    ),
    **element(
        "redeliveryPolicyMap",
        many("redeliveryPolicyEntries entries", "redeliveryPolicy"),
        one("defaultEntry", "redeliveryPolicy"),
    ),
    **element(
        "redeliveryPolicy",
        MATCHES,
        honoured("maximumRedeliveries", v.between(-1), "maximum_redeliveries"),
        honoured("initialRedeliveryDelay", v.count, "initial_delay_ms"),
        honoured("redeliveryDelay", v.count, "delay_ms"),
        honoured("maximumRedeliveryDelay", v.between(-1), "maximum_delay_ms"),
        honoured("useExponentialBackOff", v.boolean, "use_exponential_back_off"),
        honoured("backOffMultiplier", v.factor, "back_off_multiplier"),
        without_effect("preDispatchCheck", "it concerns clients alone"),
        unsupported("useCollisionAvoidance collisionAvoidancePercent", "delays are not randomised", "false"),
    ),
    **element(
        "simpleAuthenticationPlugin",
        many("users", "authenticationUser"),
        honoured("anonymousAccessAllowed", v.boolean),
        honoured("anonymousUser anonymousGroup", v.name),
        refused("userPasswords userGroups", "write an <authenticationUser> for each user"),
        role="plugin",
    ),
    **element(
        "authenticationUser",
        honoured("username", v.name, "name"),
        honoured("password", v.password),
        honoured("groups", v.groups),
    ),
    **element("jaasAuthenticationPlugin", _JAAS, role="plugin", text="with the properties and guest modules"),
    **element(
        "jaasCertificateAuthenticationPlugin", _JAAS, role="plugin", text="with the text-file certificate module"
    ),
    **element(
        "jaasDualAuthenticationPlugin",
        _JAAS,
        honoured("sslConfiguration", v.name),
        refused("certificateRequired", "set needClientAuth=true on the TLS listeners", "false"),
        role="plugin",
    ),
    **element("authorizationPlugin", one("map", "authorizationMap"), role="plugin"),
    **element(
        "authorizationMap",
        many("authorizationEntries entries", "authorizationEntry"),
        one("defaultEntry", "authorizationEntry"),
        one("tempDestinationAuthorizationEntry"),
        _GROUP_CLASS,
    ),
    **element("authorizationEntry", MATCHES, _RIGHTS),
    **element(
        "tempDestinationAuthorizationEntry",
        _RIGHTS,
        without_effect(" ".join(MATCHES), "the entry is for all temporary destinations"),
    ),
    **skipped(
        "authorizationMap",
        refused(
            "cachedLDAPAuthorizationMap lDAPAuthorizationMap simpleAuthorizationMap",
            "write the access rules in an <authorizationMap>",
        ),
    ),
    **skipped(
        "plugin",
        unsupported(
            "connectionDotFilePlugin destinationDotFilePlugin", "the console shows connections and destinations"
        ),
        unsupported("multicastTraceBrokerPlugin udpTraceBrokerPlugin traceBrokerPathPlugin", "use loggingBrokerPlugin"),
        unsupported("discardingDLQBrokerPlugin", "dead letters are kept; use the <discarding/> deadLetterStrategy"),
        refused(
            "virtualSelectorCacheBrokerPlugin",
            "selectorAware would drop the messages of absent consumers; remove both, or use filteredDestination",
        ),
        refused("destinationPathSeparatorPlugin", "the parts of a name are always separated by dots"),
        refused("destinationsPlugin", "list the destinations in <destinations>"),
        refused("partitionBrokerPlugin camelPlugin camelRoutesBrokerPlugin shiroPlugin", JAVA),
    ),
}
