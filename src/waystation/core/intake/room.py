"""Whether there is room for all the copies of a message, and how long its sender may wait for room."""

from typing import Final

from mypy_extensions import i64

from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.policies import Policies
from waystation.core.destinations.registry import Destinations
from waystation.core.destinations.topic import Topic
from waystation.core.destinations.virtual import VirtualDestinations
from waystation.core.intake.plan import Expansion, Plan
from waystation.core.intake.retain_mark import stored_retained_copies
from waystation.core.queues.destination import Destination
from waystation.core.queues.message_ref import MessageRef
from waystation.core.queues.storage import PATCH_ALLOWANCE_BYTES, Storage
from waystation.model.destination import QUEUE
from waystation.model.message import Message
from waystation.model.settings.policy import PolicyEntry

_DISK_FULL: Final = "the store's disk has no room for all its copies"
_CLOCK_MARGIN_MS: Final = 10
"""Flow control times a wait by the steady clock. A copy is dropped this much sooner, so that the send does not fail."""


class Room:
    def __init__(
        self,
        storage: Storage,
        current: CurrentSettings,
        policies: Policies,
        destinations: Destinations,
        virtual: VirtualDestinations,
    ) -> None:
        self.turn = storage.turn
        self._storage = storage
        self._store = storage.store
        self._clock = storage.turn.clock
        self._current = current
        self._policies = policies
        self._destinations = destinations
        self._virtual = virtual

    def no_space_reason(self, message: Message, plan: Plan) -> str | None:
        """Why one of the destinations has no room for its copy, or the disk none for all of them together."""
        if isinstance(plan, Expansion):
            for at, copy in enumerate(plan.copies):
                reason = self.no_space_for_copy(copy, plan.targets[at])
                if reason is not None and not self.may_drop(message, copy, plan):
                    return reason
        else:
            reason = plan.no_space_reason(message)
            if reason is not None or not isinstance(plan, Topic):
                return reason
            most = len(plan.subscriptions()) + self._destinations.audience.relay.stored_copies(message)
            if self._store.fits(most * message.size()) and not stored_retained_copies(message):
                return None  # the exact count would evaluate every selector again
        return None if self.fits_on_disk(message, plan) else _DISK_FULL

    def no_space_in_place_of(self, ref: MessageRef, message: Message, plan: Plan) -> str | None:
        """Like `no_space_reason`, if `ref` is removed as the message is enqueued.

        That frees as much as it takes, so only the disk holds it up in a full store or in its own queue.
        """
        reason = self.no_space_reason(message, plan)
        copies = 0 if reason is None else self.stored_copies(message, plan)
        if not copies:
            return None if plan is ref.queue else reason
        if self.fits_on_disk(message, plan):
            self._storage.last_before_full = 0
            return None if self._store.full or plan is ref.queue else reason
        only = plan.copies[0] if isinstance(plan, Expansion) and len(plan.copies) == 1 else message
        return None if copies == 1 and self._storage.take_free_patch(ref, only) else _DISK_FULL

    def no_space_for_copy(self, copy: Message, target: Destination | None) -> str | None:
        if target is not None:
            return target.no_space_reason(copy)
        if copy.destination.kind == QUEUE and copy.persistent and self._store.full:
            return "the store is full (storeUsage, or the disk)"
        return None

    def fits_on_disk(self, message: Message, plan: Plan) -> bool:
        cost = self.cost(message, plan)
        return cost == 0 or self._store.fits(cost)

    def cost(self, message: Message, plan: Plan) -> i64:
        """About the most room that the store needs for the message and its copies."""
        copies = self.stored_copies(message, plan)
        return self._storage.cost(message, copies) + copies * _longest_names_bytes(plan)

    def cost_once_stored(self, message: Message, plan: Plan) -> i64:
        """Like `cost`, for when the body will be in the store already."""
        copies = self.stored_copies(message, plan)
        return self._store.cost(copies, copies * (PATCH_ALLOWANCE_BYTES + _longest_names_bytes(plan)))

    def stored_copies(self, message: Message, plan: Plan) -> i64:
        return self.queued_copies(message, plan) + stored_retained_copies(message)

    def queued_copies(self, message: Message, plan: Plan) -> i64:
        """How many stored queues and subscriptions take the message."""
        if not isinstance(plan, Expansion):
            return plan.stored_copies(message)
        count: i64 = 0
        for at, copy in enumerate(plan.copies):
            target = plan.targets[at]
            count += self._stored_copies_if_made(copy) if target is None else target.stored_copies(copy)
        return max(count, len(plan.copies)) if plan.scheduled else count

    def _stored_copies_if_made(self, copy: Message) -> i64:
        """For a destination that does not exist yet. Wildcard subscriptions may already cover such a topic."""
        name, audience = copy.destination, self._destinations.audience
        if name.is_temporary or not copy.persistent:
            return 0
        if name.is_queue:
            return 1
        durable = [each for each in audience.subscriptions.overlapping(name) if each.queue.store_id]
        return len(durable) + audience.relay.stored_copies(copy)

    def patience_ms(self, message: Message, plan: Plan) -> int | None:
        """How long a send with no room may wait: None is not at all, and 0 is for ever.

        The policy of the destination that is full decides, then that of the one addressed, then `systemUsage`.
        """
        policies = [target.policy for target in self._full_destinations(message, plan)]
        return self._patience_ms([*policies, self._policies.find(message.destination)])

    def _patience_ms(self, policies: list[PolicyEntry]) -> int | None:
        usage = self._current.settings.usage
        fails = [each.send_fail_if_no_space for each in policies if each.send_fail_if_no_space is not None]
        if fails[0] if fails else usage.send_fail_if_no_space:
            return None
        waits = [each.send_fail_if_no_space_after_ms for each in policies]
        return next((wait_ms for wait_ms in waits if wait_ms is not None), usage.send_fail_if_no_space_after_ms)

    def _full_destinations(self, message: Message, plan: Plan) -> list[Destination]:
        full: list[Destination] = []
        for copy in plan.copies if isinstance(plan, Expansion) else [message]:
            target = self._destinations.find(copy.destination)
            if target is not None and target.no_space_reason(copy) is not None:
                full.append(target)
        return full

    def may_drop(self, message: Message, copy: Message, plan: Expansion) -> bool:
        """Whether `dropOnResourceLimit` lets a full consumer queue go without its copy.

        As in ActiveMQ, it does so where the send would fail. A send that is to wait, or came over a link, waits.
        """
        if not self._virtual.drops_copies or message.broker_path or not self._virtual.may_drop(message, copy):
            return False
        waited_ms = int(self._clock.now_ms - message.broker_in_time)
        limits = [self._patience_ms([self._policies.find(copy.destination)]), self.patience_ms(message, plan)]
        return any(limit_ms is None or 0 < limit_ms <= waited_ms + _CLOCK_MARGIN_MS for limit_ms in limits)


def _longest_names_bytes(plan: Plan) -> i64:
    """The most that the destination and the original destination add to the patch of one copy."""
    longest: i64 = 0
    if isinstance(plan, Expansion):
        for copy in plan.copies:
            original = copy.original_destination
            size: i64 = len(copy.destination.raw) + (0 if original is None else len(original.raw))
            if size > longest:
                longest = size
    return longest
