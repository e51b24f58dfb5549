"""Gives a queue's messages to its consumers, within the turn's budget and without waiting for the store."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from mypy_extensions import i64

from waystation.core.queues.backlog import Backlog
from waystation.core.queues.dispatch_order import DispatchOrder, Member, RoundRobin
from waystation.core.queues.message_ref import IN_STORE, MessageRef
from waystation.core.queues.search import Search
from waystation.core.queues.storage import Storage
from waystation.core.queues.subscriber import QueueSubscription
from waystation.model.message import Message
from waystation.model.settings.policy import PolicyEntry

if TYPE_CHECKING:
    from waystation.core.queues.queue import Queue

_HORIZON_STEP: Final = 1024

WAIT: Final = 0
"""The subscriber may not have the message. `Queue.reconsider` is called when that changes."""
LOCAL: Final = 1
"""The queue's own rules decide."""
FORWARD: Final = 2
"""The subscriber leads to the owner on another broker, and takes the message."""


class Ownership:
    """How the network takes part in choosing who gets a message of a group, or of an exclusive queue."""

    def on_change(self, queue: Queue) -> None:
        """Called when the queue's subscribers have changed, before it dispatches again."""
        raise NotImplementedError

    def knows_exclusive(self, queue: Queue) -> bool:
        """Whether the order's exclusive member is the network's choice. If not, the queue is dispatched once it is."""
        raise NotImplementedError

    def rule(self, subscription: QueueSubscription, ref: MessageRef, message: Message) -> i64:
        """WAIT, LOCAL or FORWARD, for a message that the subscriber's selector matches."""
        raise NotImplementedError

    def keeps_back(self, ref: MessageRef, message: Message) -> bool:
        """Whether a message with no group is behind one of its producer that waits for an owner."""
        raise NotImplementedError

    def on_taken(self, subscription: QueueSubscription, ref: MessageRef, message: Message) -> None:
        """Called just before a subscriber takes a message that was ruled LOCAL."""
        raise NotImplementedError

    def wind_up(self, queue: Queue) -> bool:
        """Whether an idle queue may go. It must stay while it alone knows where a group's earlier messages went."""
        raise NotImplementedError


class Dispatcher:
    def __init__(self, storage: Storage, backlog: Backlog, policy: PolicyEntry) -> None:
        self._storage = storage
        self._turn = storage.turn
        self._backlog = backlog
        self.order = DispatchOrder(policy)
        self.search: Search | None = None
        """None until a consumer has a selector or turns a message down, or a message has a group."""
        self.ownership: Ownership | None = None
        """None unless the broker is in a network."""
        self.awaits_owners = False
        """A message waits to learn its group's owner, so `ownership` is asked about all that follow."""
        self.holds: i64 = 0
        """Nothing is given out while this is above 0."""
        self._rotates = True
        self._announces_slow = False
        self._resting: list[QueueSubscription] = []
        self._fetches: dict[int, list[QueueSubscription]] = {}
        """By the number of a message that is being fetched, those who wait for it."""

    def set_policy(self, policy: PolicyEntry, is_named: bool) -> None:
        self._rotates = not policy.strict_order_dispatch
        self._announces_slow = is_named and policy.advisory_for_slow_consumers
        self.order.set_policy(policy)

    def searching(self) -> Search:
        if self.search is None:
            self.search = Search(self._backlog, self.order, self._storage.pager)
        return self.search

    def note_change(self, queue: Queue) -> None:
        """Called when the queue's subscribers, or the consumers that they stand for, have changed."""
        if self.ownership is not None:
            self.ownership.on_change(queue)

    def resume(self, queue: Queue) -> None:
        """Goes on with what was put off."""
        resting, self._resting = self._resting, []
        for subscription in resting:
            subscription.resting = False
            subscription.rejoin()
        self.dispatch(queue)

    def dispatch(self, queue: Queue) -> None:
        """Serves the consumers in their order. It gives out one message even if the budget is spent."""
        if self.holds or queue.paused:
            return
        if self.search is not None and not self._sort_for_sleepers(queue, self.search):
            return
        if self.order.exclusive is not None and not (queue.ready and self._knows_exclusive(queue)):
            return
        if self.order.exclusive is not None:
            while self.order.exclusive is not None and self.serve(_subscription(self.order.exclusive)):
                if self._puts_off(queue):
                    break
            return
        for round_robin in self.order.round_robins:
            if not self._go_round(queue, round_robin):
                return

    def _knows_exclusive(self, queue: Queue) -> bool:
        return self.ownership is None or self.ownership.knows_exclusive(queue)

    def _go_round(self, queue: Queue, round_robin: RoundRobin) -> bool:
        """Returns True if messages are left that none of these takes."""
        round_robin.asked = 0
        refusals: i64 = 0
        while queue.ready:
            member = round_robin.current
            if member is None or round_robin.asked >= round_robin.linked:
                return True
            subscription = _subscription(member)
            if self.serve(subscription):
                round_robin.asked = 0
                if round_robin.linked > 1 and round_robin.current is member:
                    round_robin.served += 1
                    if self._rotates and round_robin.served >= subscription.subscriber.weight:
                        round_robin.step(member)
                if self._puts_off(queue):
                    break
                continue
            if round_robin.current is member:
                round_robin.asked += 1
                round_robin.step(member)
            refusals += 1
            if refusals % 16 == 0 and self._puts_off(queue):
                break
        return False

    def _puts_off(self, queue: Queue) -> bool:
        if queue.ready and self._turn.is_spent():
            queue.dispatch_later()
            return True
        return False

    def _sort_for_sleepers(self, queue: Queue, search: Search) -> bool:
        """Shelves new messages, which wakes those who may want them. Returns False if it goes on later."""
        for shelves in search.shelves:
            sorted_one = False
            while shelves.sleepers:
                ref = search.next_unsorted(shelves)
                if ref is None:
                    break
                if not shelves.has_room():
                    search.wake_all()
                elif (sorted_one and self._puts_off(queue)) or not self._is_ready(ref, None):
                    return False
                else:
                    search.sort(shelves, ref, self._storage.load(ref))
                    self._turn.spend(1, 0)
                    sorted_one = True
        return True

    def serve(self, subscription: QueueSubscription) -> bool:
        """Gives out one message if the subscription may have one. A new group may go to a less loaded consumer."""
        queue, subscriber = subscription.queue, subscription.subscriber
        if not queue.ready or subscription.resting or queue.paused or self.holds or subscription.round_robin is None:
            return False
        if self.order.exclusive is not None and not self._passes_exclusive(subscription):
            return False
        if not subscriber.has_room():
            subscriber.starve(subscription)
            if self._announces_slow:
                queue.events.blocked(subscription)
            return False
        has_looked = False
        while True:
            cursor = subscription.cursor
            ref = self._backlog.oldest_ready() if cursor is None else self.searching().next_for(subscription, cursor)
            if ref is None or (ref.message is None and not self._is_ready(ref, subscription)):
                return False
            if has_looked and self._puts_off(queue):
                self._rest(subscription, self._resting)
                return False
            if cursor is not None:
                cursor.pass_over(i64(ref.priority_list), ref.number)
            self._turn.spend(1, 0)
            if self._offer(subscription, ref):
                return True
            has_looked = True

    def _passes_exclusive(self, subscription: QueueSubscription) -> bool:
        before = self.order.exclusive
        if not self._knows_exclusive(subscription.queue):
            return False
        if self.order.exclusive is not before:
            subscription.queue.dispatch_soon()
        return self.order.exclusive is None or self.order.exclusive is subscription

    def _offer(self, subscription: QueueSubscription, ref: MessageRef) -> bool:
        """Returns whether anyone was served."""
        queue = subscription.queue
        if 0 < ref.expiration <= queue.clock.now_ms:
            if not queue.expire(ref):
                self.searching().turned_down(subscription, ref, None)
            return False
        message = self._storage.load(ref)
        ownership = None if message.group_id is None and self.order.exclusive is None else self.ownership
        ruling = self._rule(subscription, ref, message, ownership)
        if ruling == WAIT:
            self.searching().turned_down(subscription, ref, message)
            return False
        group_id = None if ruling == FORWARD else message.group_id
        if group_id is not None and self._serve_less_loaded(group_id, subscription, ref):
            return True
        queue.claim(ref)
        if ownership is not None and ruling == LOCAL:
            ownership.on_taken(subscription, ref, message)
        message.first_for_consumer = group_id is not None and self._follow_group(group_id, subscription, ref, message)
        queue.counters.count_dispatch(queue.clock.now_ms - message.broker_in_time)
        if ref.place == IN_STORE and ref.number > queue.horizon and not subscription.subscriber.remote:
            queue.horizon = max(ref.number + _HORIZON_STEP, self._backlog.number_ahead(ref, _HORIZON_STEP))
            queue.save()
        self._turn.spend(0, ref.size)
        self._storage.unload(ref)
        subscription.subscriber.take(ref, message)
        return True

    def _rule(
        self, subscription: QueueSubscription, ref: MessageRef, message: Message, ownership: Ownership | None
    ) -> i64:
        subscriber = subscription.subscriber
        if subscriber.selector is not None and not subscriber.selector.matches(message):
            return WAIT
        if ownership is not None:
            ruling = ownership.rule(subscription, ref, message)
            if ruling == WAIT:
                subscription.declined = subscription.skipped = True
            if ruling != LOCAL:
                return ruling
        elif self.awaits_owners and self.ownership is not None and self.ownership.keeps_back(ref, message):
            subscription.declined = subscription.skipped = True
            return WAIT
        group_id = message.group_id
        if group_id is None or self._group_allows(group_id, subscription, ref):
            if subscriber.accepts(ref, message):
                return LOCAL
            subscription.declined = True
        subscription.skipped = True
        return WAIT

    # Waiting.

    def _is_ready(self, ref: MessageRef, subscription: QueueSubscription | None) -> bool:
        """Whether a message can be loaded. If not, it is fetched, and the subscription rests until it has come."""
        if ref.queue.is_at_hand(ref):
            return True
        number, queue = int(ref.number), ref.queue
        if number not in self._fetches:
            self._fetches[number] = []
            if subscription is None or subscription.cursor is None:
                ahead = self._backlog.page(ref, queue.fetch_size())
            else:
                ahead = self.searching().ahead(subscription, ref, queue.fetch_size())
            self._fetch(queue, number, [ref, *ahead])
        if subscription is not None:
            self._rest(subscription, self._fetches[number])
        return False

    def _fetch(self, queue: Queue, number: int, refs: list[MessageRef]) -> None:
        def on_ready() -> None:
            self._resting += self._fetches.pop(number)
            queue.dispatch_soon()

        queue.fetch(refs, on_ready)

    def _rest(self, subscription: QueueSubscription, among: list[QueueSubscription]) -> None:
        subscription.resting = True
        subscription.bench()
        among.append(subscription)

    # Message groups.

    def _group_allows(self, group_id: str, subscription: QueueSubscription, ref: MessageRef) -> bool:
        groups = self.searching().groups
        owner = groups.owner(group_id)
        if owner is None or owner is subscription or self.order.exclusive is not None:
            return True
        groups.leave_for_owner(group_id, i64(ref.priority_list), ref.number)
        return False

    def _serve_less_loaded(self, group_id: str, subscription: QueueSubscription, ref: MessageRef) -> bool:
        """Serves a peer with fewer groups before this consumer gets a new one. Returns whether one was served."""
        for peer in self.searching().groups.less_loaded(group_id, subscription) if self._rotates else []:
            if self.serve(_subscription(peer)):
                if subscription.cursor is not None:
                    subscription.cursor.rewind(ref.number)
                return True
        return False

    def _follow_group(self, group_id: str, subscription: QueueSubscription, ref: MessageRef, message: Message) -> bool:
        search = self.searching()
        search.has_groups = True
        first = search.groups.assign(group_id, subscription)
        if message.group_sequence < 0:
            owner = search.groups.owner(group_id)
            takes_all = subscription.subscriber.selector is None and not subscription.declined
            number = search.groups.close(group_id, takes_all)
            if number and owner is not None:
                search.offer_again(owner, number)
                subscription.queue.dispatch_soon()
        return first


def _subscription(member: Member) -> QueueSubscription:
    assert isinstance(member, QueueSubscription)
    return member
