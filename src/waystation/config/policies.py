"""`destinationPolicy` and `systemUsage`."""

from typing import Any, Final

from waystation.config.binding import Item
from waystation.config.destinations import matched_destination, read_destination
from waystation.config.findings import Findings, Place
from waystation.model.destination import Destination
from waystation.model.settings.policy import DeadLetterStrategy, PolicyEntry, RecoveryPolicy, SystemUsage

HEAP_BYTES: Final = 1 << 30
"""What `percentOfJvmHeap` is a share of: the -Xmx1G that ActiveMQ ships with."""

_NO_LIMIT: Final = 2**63 - 1
_RECOVERY_DEFAULTS: Final = {
    "lastImageSubscriptionRecoveryPolicy": {"max_count": 1},
    "fixedCountSubscriptionRecoveryPolicy": {"max_count": 100},
    "fixedSizedSubscriptionRecoveryPolicy": {"max_bytes": 64 << 10},
    "timedSubscriptionRecoveryPolicy": {"max_age_ms": 60_000},
}


def read_policies(broker: Item, findings: Findings) -> tuple[PolicyEntry, ...]:
    policy_map = broker.one("destinationPolicy")
    if policy_map is None:
        return ()
    entries: dict[Destination | None, PolicyEntry] = {}
    places: dict[Destination, Place] = {}
    for item in policy_map.all("policyEntries", "entries"):
        destination = matched_destination(item, findings)
        entry = _entry(item, destination, findings)
        if destination is None:
            continue
        if destination in places:
            findings.warning(
                item.place,
                f"this entry replaces the one for {str(destination)!r} on line {places[destination].line}: "
                "entries are never merged, so put their settings in one",
            )
        entries[destination], places[destination] = entry, item.place
        if entry.gc_inactive_destinations and not broker.get("destination_purge_period_ms"):
            findings.warning(
                item.at("gc_inactive_destinations"),
                "gcInactiveDestinations does nothing without schedulePeriodForDestinationPurge on "
                "<broker>, as in ActiveMQ",
            )
    if default := policy_map.one("defaultEntry"):
        entries[None] = _entry(default, None, findings)
    return tuple(entries.values())


def _entry(item: Item, destination: Destination | None, findings: Findings) -> PolicyEntry:
    more: dict[str, Any] = {}
    if strategy := item.one("deadLetterStrategy"):
        named = strategy.one("deadLetterQueue")
        more["dead_letter"] = strategy.make(
            DeadLetterStrategy,
            kind=strategy.kind.removesuffix("DeadLetterStrategy"),
            shared_queue=(named and read_destination(named, findings)) or DeadLetterStrategy.shared_queue,
        )
    if pending := item.one("pendingMessageLimitStrategy"):
        if pending.kind == "constantPendingMessageLimitStrategy":
            more["pending_limit"] = pending.get("limit") or None  # TopicSubscription discards only above 0
        else:
            more["pending_limit_multiplier"] = pending.get("multiplier", 0.5)
    if (recovery := item.one("subscriptionRecoveryPolicy")) and recovery.kind in _RECOVERY_DEFAULTS:
        more["recovery"] = RecoveryPolicy(**_RECOVERY_DEFAULTS[recovery.kind] | recovery.values)
    if replay := item.one("networkBridgeFilterFactory"):
        more |= replay.values
    cursors = ["pendingQueuePolicy", "pendingSubscriberPolicy"]
    if destination is not None:
        cursors.remove("pendingSubscriberPolicy" if destination.is_queue else "pendingQueuePolicy")
    return item.make(PolicyEntry, destination=destination, memory_only=bool(item.all(*cursors)), **more)


def read_usage(broker: Item) -> SystemUsage:
    item = broker.one("systemUsage")
    if item is None:
        return SystemUsage()
    limits = {}
    for name in ("memory", "store", "temp"):
        usage = item.one(f"{name}Usage")
        if usage and usage.get("percentOfJvmHeap"):
            limits[f"{name}_limit_bytes"] = HEAP_BYTES * usage.get("percentOfJvmHeap") // 100
        elif usage and "limit" in usage.values:
            limits[f"{name}_limit_bytes"] = usage.get("limit") or _NO_LIMIT
    return item.make(SystemUsage, **limits)
