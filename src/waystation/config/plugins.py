"""`plugins`."""

from typing import Any

from waystation.config.binding import Item
from waystation.config.destinations import matched_destination
from waystation.config.findings import Findings
from waystation.config.spring import Spring
from waystation.config.users import warn_of_empty_password
from waystation.model.settings.plugins import (
    Authentication,
    Authorization,
    AuthorizationEntry,
    Logging,
    Plugins,
    Redelivery,
    RedeliveryPolicy,
    TimeStamping,
    User,
)


def read_plugins(broker: Item, spring: Spring) -> Plugins:
    findings = spring.findings
    fields: dict[str, Any] = {}
    sources: dict[str, Item] = {}
    for item in broker.all("plugins"):
        field, value = _plugin(item, spring)
        if field in sources:
            earlier = sources[field]
            findings.error(item.place, f"<{earlier.kind}> on line {earlier.place.line} does this job already; keep one")
        fields[field], sources[field] = value, item
    if "redelivery" in sources and not broker.get("scheduler_support"):
        findings.warning(
            sources["redelivery"].place, "<redeliveryPlugin> switches schedulerSupport on, since it needs it"
        )
    if "authorization" in sources and "authentication" not in sources and not findings.failed:
        findings.warning(
            sources["authorization"].place, "there is no authentication plugin, so every client is refused"
        )
    return Plugins(**fields)


def _plugin(item: Item, spring: Spring) -> tuple[str, object]:
    """The field of `Plugins` that the element sets, and its value."""
    match item.kind:
        case "loggingBrokerPlugin":
            return "logging", item.make(Logging)
        case "timeStampingBrokerPlugin":
            return "time_stamping", item.make(TimeStamping)
        case "statisticsBrokerPlugin":
            return "statistics", True
        case "forcePersistencyModeBrokerPlugin":
            return "force_persistence", item.get("persistenceFlag", False)
        case "runtimeConfigurationPlugin":
            return "runtime_configuration_period_ms", item.get("checkPeriod") or None
        case "redeliveryPlugin":
            return "redelivery", _redelivery(item, spring.findings)
        case "authorizationPlugin":
            return "authorization", _authorization(item, spring.findings)
        case "simpleAuthenticationPlugin":
            return "authentication", _simple_authentication(item, spring.findings)
    from waystation.config.jaas import read_jaas

    return "authentication", read_jaas(item, spring)


def _redelivery(item: Item, findings: Findings) -> Redelivery:
    policies = []
    if policy_map := item.one("redeliveryPolicyMap"):
        for entry in policy_map.all("redeliveryPolicyEntries", "entries"):
            policies.append(entry.make(RedeliveryPolicy, destination=matched_destination(entry, findings)))
        policies += [entry.make(RedeliveryPolicy) for entry in policy_map.all("defaultEntry")]
    return item.make(Redelivery, policies=tuple(policies))


def _simple_authentication(item: Item, findings: Findings) -> Authentication:
    users: dict[str, User] = {}
    for entry in item.all("users"):
        name = entry.require("name", findings, "username")
        entry.require("password", findings)
        if name in users:
            findings.warning(entry.place, f"this entry replaces an earlier one for the user {name!r}")
        if name is not None:
            users[name] = entry.make(User)
            if "password" in entry.values:
                warn_of_empty_password(users[name], entry.at("password"), findings)
    anonymous = User(
        item.get("anonymousUser", "anonymous"), groups=frozenset({item.get("anonymousGroup", "anonymous")})
    )
    return Authentication(tuple(users.values()), anonymous if item.get("anonymousAccessAllowed") else None)


def _authorization(item: Item, findings: Findings) -> Authorization:
    item.require("map", findings, "a <map>")
    rules = item.one("map")
    if rules is None:
        return Authorization()
    entries = [
        entry.make(AuthorizationEntry, destination=matched_destination(entry, findings))
        for entry in rules.all("authorizationEntries", "entries")
    ]
    entries += [entry.make(AuthorizationEntry) for entry in rules.all("defaultEntry")]
    temporary = rules.one("tempDestinationAuthorizationEntry")
    return Authorization(tuple(entries), temporary.make(AuthorizationEntry) if temporary else None)
