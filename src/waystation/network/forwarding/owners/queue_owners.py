"""The owners of one queue's groups, as far as this broker knows them."""

from collections import OrderedDict
from functools import partial
from typing import Final

from mypy_extensions import i64

from waystation.core.queues.dispatcher import FORWARD, LOCAL, WAIT
from waystation.core.queues.message_groups import MAX_GROUPS
from waystation.core.queues.message_ref import GONE, MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.subscriber import QueueSubscription
from waystation.model.message import Message
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.floods import NEWCOMER_MS
from waystation.network.forwarding.owners.followers import Followers
from waystation.network.forwarding.owners.leaf_queries import LeafQueries
from waystation.network.forwarding.owners.lines import Lines
from waystation.network.forwarding.owners.notes import Note, addressee
from waystation.network.forwarding.owners.placement import Placement, Tenure
from waystation.network.forwarding.owners.queries import OwnerQueries
from waystation.network.forwarding.owners.ways import Ways, selector_text
from waystation.network.forwarding.queue_stream import QueueStream
from waystation.network.routing.bids import (
    CHOSEN,
    EXCLUSIVE,
    FITS,
    NO_BID,
    NOBODY,
    OWNS,
    Bid,
    ConsumersChanged,
    OwnerQuery,
    SelectorText,
    draw,
)
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.clock import Timer
from waystation.runtime.turn import DeferredCall

PATIENCE_MS: Final = 2000
"""How long no group gets an owner after a start or a lost link, since the owner may be about to come into reach."""

_IN_TRANSIT_MS: Final = 500
"""How long messages may still arrive that were sent before news of a change had spread."""
_RETRY_MS: Final = 250
_MAX_ATTEMPTS: Final = 8
"""After so many queries a broker that does not answer, or cannot be reached, counts as cut off."""
_MISMATCH_MS: Final = 2000
"""How often the owner is asked for again while no consumer of its broker matches a message."""
_ABSENCE_MS: Final = 10_000
QUERY_GROUPS: Final = 200
_QUERY_CHARACTERS: Final = 20_000
MAX_ASKED: Final = 1000
"""With this many groups waiting for an answer the queue gives nothing out, until half of them have theirs."""


class QueueOwners:
    def __init__(self, queue: Queue, own_id: str, table: RouteTable, queries: OwnerQueries, lines: Lines) -> None:
        self._queue = queue
        self._own_id = own_id
        self._table = table
        self._queries = queries
        self._turn = queue.storage.turn
        self._clock = queue.clock
        self._places: OrderedDict[str, Placement] = OrderedDict()
        self._ways = Ways(queue, own_id)
        self._is_current = True
        self._tenures: dict[str, Tenure] = {}
        self._lapses = 0
        """How many tenures have ended."""
        self._began_ms = int(self._clock.now_ms)
        self._newcomer_until_ms = 0
        self._left_ms = 0
        """When a hub last said that a broker has lost its consumers. Its summary does not show which."""
        self._had_consumers_ms: int | None = None
        self.moment: i64 = 1
        """Rises whenever the answers so far may have become wrong."""
        self._gained: i64 = 1
        """The last such moment at which another owner may have come into reach."""
        self._unasked: list[Placement] = []
        self._to_retry: list[Placement] = []
        self._doubtful: list[Placement] = []
        """Those whose answers were on their way while something changed."""
        self._asked = 0
        self._holds_dispatch = False
        self._leaves: dict[Link, None] = {}
        self._leaf_queries = LeafQueries(own_id)
        self.lines = lines
        self.followers = Followers(queue)
        self._work = DeferredCall(self._run)
        self._patience = Timer(self._clock, self._end_patience)
        self._retry = Timer(self._clock, self._ask_again)
        self._doubt = Timer(self._clock, self._doubt_answers)
        self._mismatch = Timer(self._clock, self._look_again)
        self._follow_tenures()

    def stop(self) -> None:
        for timer in (self._patience, self._retry, self._doubt, self._mismatch):
            timer.release()
        self.lines.stop()
        self._leaf_queries.stop()
        self._work = DeferredCall(lambda: None)  # the old one refers to this object

    def be_patient(self, wait_ms: int) -> None:
        self._patience.set(wait_ms)

    # Dispatch.

    def knows_exclusive(self) -> bool:
        ways, order = self.ways(), self._queue.dispatcher.order
        place = self._place(EXCLUSIVE)
        if not self._is_known(place):
            self._ask(place, (), "")
            if place.selectors is not None:
                return False
        holder = order.exclusive
        if not place.broker:
            order.appoint(holder if holder is not None and order.is_exclusive(holder) else None)
        elif place.broker == self._own_id:
            order.appoint(ways.exclusive)
        else:
            stream = self._exclusive_way(place.broker, place.selector)
            if stream is None:
                self._ask(place, (), "")
                return False
            order.appoint(stream)
        return True

    def rule(self, subscription: QueueSubscription, ref: MessageRef, message: Message) -> i64:
        ways, place = self.ways(), self._place(self._group_of(message))
        if place.group != EXCLUSIVE and not (place.broker and self._is_known(place)):
            selectors = ways.matching(message)
            if not selectors:
                return LOCAL
            if ways.serves(self._own_id, selectors) or not self._is_known(place):
                self._ask(place, selectors, addressee(message))
        if place.selectors is not None:
            place.hold(ref.number)
            self.followers.lead(place, ref, message)
            self.lines.note_waiting(place.group, subscription.subscriber, ref, message)
            return WAIT
        if place.broker and place.broker != self._own_id and subscription in ways.toward(place.broker):
            return self._forward(place, subscription, ref, message)
        if self.followers.keeps_back(ref, message):
            self.lines.note_waiting(place.group, subscription.subscriber, ref, message)
            return WAIT
        if not place.broker or (place.broker == self._own_id and subscription in ways.here):
            if not self._is_in_turn(place, subscription, ref, message):
                return WAIT
            self.lines.end_wait(place.group, ref, message)
            return LOCAL
        place.decline(ref.number)
        if place.group != EXCLUSIVE:
            selectors = ways.matching(message)
            if not selectors:
                return LOCAL  # a static inclusion may take it
            if not ways.serves(place.broker, selectors):
                self._on_mismatch(place, selectors, ref, message)
        return WAIT

    def on_arrival(self, note: Note, ref: MessageRef, message: Message) -> None:
        self.lines.note_arrival(self._group_of(message), note, ref)

    def on_taken(self, subscription: QueueSubscription, ref: MessageRef, message: Message) -> None:
        group = self._group_of(message)
        self.lines.note_passed(group, "", subscription.subscriber, ref, message)
        place = self._places.get(group)
        if place is None or place.broker != self._own_id:
            return
        if place.group != EXCLUSIVE:
            place.closing = ref if message.group_sequence < 0 else None
            self._note_closing(place, message)
            place.tenure = self._tenures.get(selector_text(subscription.subscriber), place.tenure)
        if place.tenure is not None:
            place.tenure.has_served = True

    def _was_left(self, place: Placement, message: Message) -> bool:
        """Whether the message came here for a consumer that had the group and has gone."""
        tenure = place.tenure
        return (
            tenure is not None and tenure.has_served and 0 < message.broker_in_time <= tenure.ended_ms + _IN_TRANSIT_MS
        )

    def _is_in_turn(self, place: Placement, subscription: QueueSubscription, ref: MessageRef, message: Message) -> bool:
        if self.lines.allows(place.group, subscription.subscriber, ref, message):
            return True
        place.decline(ref.number)
        return False

    def _forward(self, place: Placement, subscription: QueueSubscription, ref: MessageRef, message: Message) -> i64:
        stream = subscription.subscriber
        assert isinstance(stream, QueueStream)
        routes = self._ways.toward(place.broker)[subscription]
        goes_back = not any(route.admits(message.broker_path) for route in routes)
        if goes_back and ref.number > place.answered_number:  # the sender may know of a newer owner
            self._ask(place, self._ways.matching(message), addressee(message))
            place.hold(ref.number)
            if place.selectors is not None:
                self.followers.lead(place, ref, message)
        elif not self.followers.keeps_back(ref, message) and self._is_in_turn(place, subscription, ref, message):
            is_left = self._queue.policy.replay_when_no_consumers and self._was_left(place, message)
            if stream.accepts_for_owner(ref, message, goes_back, is_left or len(self._ways.consumers) > 0):
                self.lines.note_passed(place.group, place.broker, stream, ref, message)
                place.sent_ms = self._clock.ticks_ms
                self._note_closing(place, message)
                return FORWARD
            place.decline(ref.number)
        self.lines.note_waiting(place.group, stream, ref, message)
        return WAIT

    def _note_closing(self, place: Placement, message: Message) -> None:
        place.closed_ms = self._clock.ticks_ms if message.group_sequence < 0 and place.group != EXCLUSIVE else 0

    def _on_mismatch(self, place: Placement, selectors: tuple[str, ...], ref: MessageRef, message: Message) -> None:
        """The broker is out of reach, or its consumers do not match. If it is the owner, the message waits for it."""
        is_lost = place.broker != self._own_id and not self._ways.toward(place.broker)
        if not is_lost:
            self.lines.end_wait(place.group, ref, message)
        if is_lost or self._clock.ticks_ms - place.answered_ms >= _MISMATCH_MS:
            self._ask(place, selectors, "")
            place.hold(ref.number)
            self._turn.soon(self._work)
        self._mismatch.set(_MISMATCH_MS)

    def _group_of(self, message: Message) -> str:
        group = message.group_id
        return EXCLUSIVE if group is None or self._queue.dispatcher.order.exclusive is not None else group

    def _place(self, group: str) -> Placement:
        place = self._places.get(group)
        if place is not None:
            self._places.move_to_end(group)
            return place
        if len(self._places) >= MAX_GROUPS:
            self._places.popitem(last=False)
        place = self._places[group] = self._new_place(group)
        return place

    def _new_place(self, group: str) -> Placement:
        place = Placement(group)
        search = self._queue.dispatcher.search
        owner = None if search is None else search.groups.owner(group)
        if isinstance(owner, QueueSubscription) and owner in self._ways.here:  # it dates from before the first link
            self._own(place, self._tenures.get(selector_text(owner.subscriber)), self._began_ms)
        return place

    def _is_known(self, place: Placement) -> bool:
        if place.closed_ms and self._clock.ticks_ms - place.closed_ms > _IN_TRANSIT_MS:
            place.closed_ms = place.answer = place.sent_ms = 0
        if place.broker != self._own_id:
            return place.answer == self.moment
        return place.answer >= self._gained and self._owns(place)

    def _owns(self, place: Placement) -> bool:
        return place.broker == self._own_id and place.tenure is not None and not place.tenure.ended_ms

    def _own(self, place: Placement, tenure: Tenure | None, since_ms: int) -> None:
        if tenure is not None:
            place.broker, place.tenure, place.since_ms = self._own_id, tenure, since_ms
            place.closing = None

    def _exclusive_way(self, broker: str, selector: str) -> QueueSubscription | None:
        for each in self._ways.toward(broker):
            if selector_text(each.subscriber) == selector:
                return each
        return None

    # Bids.

    def answer(self, link: Link, query: OwnerQuery) -> None:
        ways, selectors = self.ways(), tuple([each.text for each in query.selectors])
        if query.open:
            self._leaves[link] = None
        if self._holds_dispatch or not self._leaf_queries.takes(query, ways):
            self._pass_on(link, query, selectors)
            return
        places = [self._place(each.group) for each in query.bids]
        for place in places:
            if not (self._is_known(place) and (place.group == EXCLUSIVE or ways.serves(place.broker, selectors))):
                self._ask(place, selectors, "")
        self._leaf_queries.add(link, query, places, partial(self._pass_on, link, query, selectors), ways)

    def _pass_on(self, link: Link, query: OwnerQuery, selectors: tuple[str, ...]) -> None:
        bids: list[Bid] = []
        for rival in query.bids:
            place = self._places.get(rival.group) or self._new_place(rival.group)
            if place.selectors is not None and rival.beats(place.rival):
                place.rival = rival
            own = self._bid(place, selectors)
            if own.grade in (CHOSEN, FITS) and rival.beats(own) and not self._is_reached(place, rival):
                self._place(rival.group).concede(rival, self._clock.ticks_ms + NEWCOMER_MS)
            bids.append(own)
        self._queries.pass_on(link, query, bids)

    def _bid(self, place: Placement, selectors: tuple[str, ...]) -> Bid:
        group, holder = place.group, self._ways.exclusive
        text = selector_text(holder.subscriber) if group == EXCLUSIVE and holder is not None else ""
        if place.closing is not None and place.closing.state == GONE:
            place.closing = place.tenure = None
        if self._owns(place):
            return Bid(group, OWNS, place.since_ms, self._own_id, text)
        is_chosen = place.selectors is not None and place.favourite == self._own_id
        grade = CHOSEN if is_chosen else FITS
        if group == EXCLUSIVE:
            return Bid(group) if holder is None else Bid(group, grade, holder.since_ms, self._own_id, text)
        counted = place.selectors if is_chosen and place.selectors is not None else selectors
        count = sum([self._ways.consumers.get(each, 0) for each in counted])
        return Bid(group, grade, draw(group, self._own_id, count), self._own_id) if count else Bid(group)

    # Asking.

    def _ask(self, place: Placement, selectors: tuple[str, ...], addressed_to: str) -> None:
        if place.selectors is not None:
            return
        ways, ticks_ms = self._ways, self._clock.ticks_ms
        is_in_use = place.sent_ms > self._left_ms and ticks_ms - place.sent_ms < _MISMATCH_MS
        favourites = [addressed_to, place.broker if is_in_use else "", self._own_id if ways.prefers_here else ""]
        fitting = [each for each in favourites if each and ways.serves(each, selectors)]
        place.favourite = fitting[0] if fitting and place.group != EXCLUSIVE else ""
        place.selectors, place.answer, place.rival, place.attempts = selectors, 0, NOBODY, 0
        self._count_asked(place, 1)
        if ways.streams or self._patience.pending() or ticks_ms < self._newcomer_until_ms:
            self._unasked.append(place)
            self._turn.soon(self._work)
        else:
            place.offered, place.lapses = self._bid(place, selectors), self._lapses
            self._settle([place], self.moment, [NOBODY], True)

    def _count_asked(self, place: Placement, more: int) -> None:
        if place.group == EXCLUSIVE:
            self.lines.awaits_exclusive = more > 0
        self._asked += more
        holds = self._asked >= (MAX_ASKED // 2 if self._holds_dispatch else MAX_ASKED)
        if holds != self._holds_dispatch:
            self._holds_dispatch = holds
            self._queue.dispatcher.holds += 1 if holds else -1

    def _run(self) -> None:
        if self._queue.deleted:
            return
        self.ways()
        if self._patience.pending():
            return
        places, self._unasked = self._unasked, []
        batches: dict[tuple[str, ...], list[Placement]] = {}
        characters = 0
        for index, place in enumerate(places):
            batches.setdefault(place.selectors or (), []).append(place)
            characters += len(place.group)
            if index + 1 == QUERY_GROUPS or characters > _QUERY_CHARACTERS:
                self._unasked = places[index + 1 :]
                self._turn.later(self._work)
                break
        for selectors, batch in batches.items():
            for place in batch:
                place.offered, place.lapses = self._bid(place, selectors), self._lapses
            bids = tuple([each.offered for each in batch])
            query = OwnerQuery(0, self._queue.destination, bids, tuple([SelectorText(each) for each in selectors]))
            is_newcomer = self._clock.ticks_ms < self._newcomer_until_ms
            self._queries.ask(query, is_newcomer, partial(self._settle, batch, self.moment))

    def _settle(self, places: list[Placement], asked_at: int, bids: list[Bid], complete: bool) -> None:
        if self._queue.deleted:
            return
        ways = self.ways()
        if asked_at != self.moment:  # waiting for a quiet moment could be for ever
            self._doubtful += places
            self._doubt.set(_RETRY_MS)
        rewinds: dict[str, int] = {}
        for place, bid in zip(places, bids, strict=True):
            winner = self._winner(place, bid)
            place.attempts += 1
            is_reached = self._is_reached(place, winner)
            if (self._patience.pending() or not (complete and is_reached)) and place.attempts < _MAX_ATTEMPTS:
                place.rival = NOBODY
                self._to_retry.append(place)
                self._retry.set(_RETRY_MS)
                continue
            if self._wins_unseen(place, winner) and place.attempts < _MAX_ATTEMPTS:
                place.rival = NOBODY
                self._unasked.append(place)
                self._turn.soon(self._work)
                continue
            number = self._move(place, winner if is_reached else self._bid(place, place.selectors or ()))
            if number:
                rewinds[place.broker] = min(rewinds.get(place.broker, number), number)
        for broker, number in rewinds.items():
            for subscription in ways.leading_to(broker) if broker else list(self._queue.subscriptions):
                self._queue.reconsider(subscription, number)
        self.followers.release()
        self._leaf_queries.answer_settled(ways)
        self._queue.dispatch_soon()

    def _winner(self, place: Placement, bid: Bid) -> Bid:
        selectors = place.selectors or ()
        conceded = place.conceded if self._clock.ticks_ms < place.conceded_until_ms else NOBODY
        for other in (place.rival, conceded, self._bid(place, selectors)):
            if other.beats(bid):
                bid = other
        if bid.grade == FITS and place.favourite and self._ways.serves(place.favourite, selectors):
            return Bid(place.group, FITS, 0, place.favourite)
        return bid

    def _wins_unseen(self, place: Placement, winner: Bid) -> bool:
        """Whether this broker wins with a bid that has changed or lapsed since it asked. Another may have won then."""
        offered = place.offered
        has_changed = winner.beats(offered) or offered.beats(winner) or place.lapses != self._lapses
        return winner.broker == self._own_id and winner.grade != OWNS and has_changed

    def _is_reached(self, place: Placement, winner: Bid) -> bool:
        if winner.grade == NO_BID or winner.broker == self._own_id:
            return True
        if place.group == EXCLUSIVE:
            return self._exclusive_way(winner.broker, winner.selector) is not None
        return len(self._ways.toward(winner.broker)) > 0

    def _move(self, place: Placement, winner: Bid) -> int:
        """Records the answer. Returns from which number on the ways to the winner have to look again, or 0."""
        before, number = place.broker, int(place.first_held)
        if winner.broker != self._own_id:
            if self._owns(place):
                place.tenure = None
            place.broker, place.closing = winner.broker, None
        elif not self._owns(place):
            texts = (EXCLUSIVE,) if place.group == EXCLUSIVE else place.selectors or ()
            tenures = [self._tenures[each] for each in texts if each in self._tenures]
            self._own(place, tenures[0] if tenures else None, int(self._clock.now_ms))
        if place.broker != before and place.first_declined:
            number = min(number or place.first_declined, place.first_declined)
        if number:
            place.decline(number)
        place.selectors, place.selector, place.first_held = None, winner.selector, 0
        place.offered = place.rival = NOBODY
        self._count_asked(place, -1)
        place.answer, place.answered_ms = self.moment, self._clock.ticks_ms
        place.answered_number = self._queue.storage.last_number()
        search = self._queue.dispatcher.search
        owner = None if search is None else search.groups.owner(place.group)
        if isinstance(owner, QueueSubscription) and not (place.broker == self._own_id and owner in self._ways.here):
            self._queue.disown_group(place.group, owner)
        return number

    def _ask_again(self) -> None:
        self._unasked += self._to_retry
        self._to_retry = []
        self._turn.soon(self._work)

    # Changes.

    def on_change(self) -> None:
        self._is_current = False
        self._turn.soon(self._work)

    def on_consumers_changed(self, news: ConsumersChanged) -> None:
        if news.has_left:
            self._left_ms = int(self._clock.ticks_ms)
        if news.cut_off:
            self._patience.set(PATIENCE_MS)
        else:
            self._doubt_all()

    def ways(self) -> Ways:
        if not self._is_current:
            self._is_current = True
            before, self._ways = self._ways, Ways(self._queue, self._own_id)
            self._turn.spend(len(self._queue.subscriptions) // 16, 0)
            self._follow_tenures()
            self._compare(before, self._ways)
        return self._ways

    def _compare(self, before: Ways, now: Ways) -> None:
        gained = any(each not in before.sightings for each in now.sightings)
        lost = [route for each, route in before.sightings.items() if each not in now.sightings]
        has_lost_link = any(_is_down(each) for each in before.streams)
        standing = {route.key() for route in now.sightings.values() if route is not None}
        cut_off = any(
            route is not None
            and route.key() not in standing
            and (has_lost_link if route.summary else self._table.ending(route.key()) < route.version)
            for route in lost
        )
        if cut_off:
            self._patience.set(PATIENCE_MS)
        if gained or (lost and not cut_off):
            self.moment += 1
            self._gained = self.moment if gained else self._gained
        if lost or now.has_moved_from(before):
            self._look_again()
        if gained or lost:
            self._leaves = {link: None for link in self._leaves if not link.channel.closed}
            for link in self._leaves:
                link.channel.write(ConsumersChanged(self._queue.destination, cut_off and not gained, len(lost) > 0))

    def _follow_tenures(self) -> None:
        ways, ticks_ms = self._ways, int(self._clock.ticks_ms)
        had_consumers = len(self._tenures) > 0
        texts = [*ways.consumers, *([] if ways.exclusive is None else [EXCLUSIVE])]
        before, self._tenures = self._tenures, {text: self._tenures.get(text) or Tenure() for text in texts}
        for text, tenure in before.items():
            if text not in self._tenures:
                tenure.ended_ms = int(self._clock.now_ms)
                self._lapses += 1
        last_ms = self._had_consumers_ms
        if texts and not had_consumers and (last_ms is None or ticks_ms - last_ms > _ABSENCE_MS):
            age_ms = int(self._clock.now_ms) - min([each.since_ms for each in ways.here])
            self._newcomer_until_ms = ticks_ms + NEWCOMER_MS - max(age_ms, 0)
        if texts or had_consumers:
            self._had_consumers_ms = ticks_ms

    def _doubt_answers(self) -> None:
        """Leaves `moment` alone, or on a long link each doubt would spoil the answers that are on their way."""
        places, self._doubtful = self._doubtful, []
        for place in places:
            place.answer = 0
        self._queue.dispatch_soon()

    def _doubt_all(self) -> None:
        self.moment += 1
        self._gained = self.moment
        self._queue.dispatch_soon()

    def _end_patience(self) -> None:
        self.moment += 1
        self._look_again()
        self._turn.soon(self._work)

    def _look_again(self) -> None:
        for subscription in self._queue.subscriptions:
            self._queue.reconsider(subscription, 0)
        self._queue.dispatch_soon()


def _is_down(subscription: QueueSubscription) -> bool:
    stream = subscription.subscriber
    return isinstance(stream, QueueStream) and not stream.link.sending
