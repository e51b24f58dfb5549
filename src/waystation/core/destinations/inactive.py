"""`gcInactiveDestinations`: removes destinations that nobody has used for a while."""

import logging
from typing import Final

from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.registry import Destinations
from waystation.core.destinations.virtual import VirtualDestinations
from waystation.core.queues.destination import Destination
from waystation.core.queues.queue import Queue
from waystation.core.queues.records import REMOTE_CONSUMERS
from waystation.runtime.clock import Timer
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps
from waystation.runtime.turn import Turn

log: Final = logging.getLogger("waystation.core")


class InactiveDestinations:
    def __init__(
        self, turn: Turn, current: CurrentSettings, destinations: Destinations, virtual: VirtualDestinations
    ) -> None:
        self._clock = turn.clock
        self._current = current
        self._destinations = destinations
        self._virtual = virtual
        self._idle: dict[Destination, tuple[int, int]] = {}
        """For each unused destination: since when it has been so, and its count of uses then."""
        self._work = LongWork(turn)
        self._timer = Timer(turn.clock, lambda: self._work.add(self._remove_idle()))

    def start(self) -> None:
        """Sets the time of the next check, if `schedulePeriodForDestinationPurge` asks for checks."""
        period_ms = self._current.settings.destination_purge_period_ms
        if period_ms > 0:
            self._timer.set(period_ms)

    def _remove_idle(self) -> Steps:
        ticks_ms = int(self._clock.ticks_ms)
        before, self._idle = self._idle, {}
        for target in list(self._destinations.all.values()):
            yield
            policy = target.policy
            collected = policy.gc_inactive_destinations and policy.inactive_timeout_before_gc_ms > 0
            if not collected or target.deleted or target.destination.is_temporary or self._is_needed(target):
                continue
            uses = int(target.counters.enqueued) + target.consumer_changes
            since_ms, earlier_uses = before.get(target, (ticks_ms, -1))
            if uses != earlier_uses:
                self._idle[target] = (ticks_ms, uses)
            elif ticks_ms - since_ms < policy.inactive_timeout_before_gc_ms or not _is_wound_up(target):
                self._idle[target] = (since_ms, uses)
            else:
                log.info(
                    "removing %r, which has been idle for %d ms",
                    str(target.destination),
                    ticks_ms - since_ms,
                    extra=about(target.destination),
                )
                self._destinations.remove(target)
        self.start()

    def _is_needed(self, target: Destination) -> bool:
        if target.destination.shared_topic is not None:
            return True
        local_consumers = target.consumer_count(False)
        linked = target.consumer_count() > local_consumers and not target.policy.gc_with_network_consumers
        if target.message_count() or target.producer_count or linked or self._destinations.has_consumer_by_name(target):
            return True
        if isinstance(target, Queue) and (target.paused or target.record.details.get(REMOTE_CONSUMERS)):
            return True
        # A send does not bring a virtual topic's consumer queue back, so what is published after its removal is lost.
        wanted = local_consumers > 0 or target.destination in self._current.settings.destinations
        return wanted and self._virtual.is_subscription(target.destination)


def _is_wound_up(target: Destination) -> bool:
    if not isinstance(target, Queue) or target.dispatcher.ownership is None:
        return True
    return target.dispatcher.ownership.wind_up(target)
