"""Makes a durable subscription follow its subscriber.

A subscriber that comes to another broker gets a new *copy* of its subscription there at once, and that copy asks the
network for others. Copies are ordered by their stamps. Each older one sends its messages to the next newer one
(`departure.py`), which takes each once (`gate.py`). An old copy goes on drawing its topic until every broker has sent
it what was on its way (`flush.py`). It then shuts, waits for a second flush so that no duplicate is still travelling,
and is removed. All that this needs after a crash is in the records of the copies' queues.
"""

import logging
from collections.abc import Callable
from typing import Final

from waystation.core.clients.consumer import Consumer
from waystation.core.clients.observer import Observer
from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.topic import TopicSubscription
from waystation.core.features.job_audience import JOB_DUE
from waystation.core.identity import Identity
from waystation.core.intake.access import READ, UNSUBSCRIBE, Access
from waystation.model.infos import ConnectionInfo
from waystation.model.settings.access import User
from waystation.network.bridges.registry import Bridges
from waystation.network.diagnostics.queries import Answers, NetworkQueries
from waystation.network.moves import fields
from waystation.network.moves.copies import Copies
from waystation.network.moves.copy import Copy, name_of
from waystation.network.moves.departure import Allowance, Departure
from waystation.network.moves.description import Description
from waystation.network.moves.flush import Flush, FlushAnswers, have_all_answered, is_whole
from waystation.network.moves.post import Post
from waystation.network.moves.reminders import Reminders
from waystation.network.moves.rivals import is_in_doubt, note_rival
from waystation.network.moves.rounds import Rounds
from waystation.network.routing.route import DURABLE
from waystation.network.routing.route_table import Demand, Watcher
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps
from waystation.runtime.turn import Turn

log: Final = logging.getLogger("waystation.network")

_SUBJECT: Final = "copies"
_ROUNDS_ALONE: Final = 3
_MAX_ASKED_TOPIC: Final = 1000
"""A longer name would make the question of a full round too large."""


class Moves(Observer):
    def __init__(
        self,
        identity: Identity,
        turn: Turn,
        current: CurrentSettings,
        access: Access,
        copies: Copies,
        bridges: Bridges,
        post: Post,
        flushes: FlushAnswers,
        queries: NetworkQueries,
    ) -> None:
        self._own_id = identity.id.value
        self._own_name = identity.name
        self._turn = turn
        self._clock = turn.clock
        self._current = current
        self._access = access
        self._copies = copies
        self._bridges = bridges
        self._post = post
        self._flushes = flushes
        self.departures: dict[Copy, Departure] = {}
        self.is_retiring = False
        """This broker is being drained, so it passes nothing on for brokers that cannot reach the newer copies."""
        self.has_jobs = False
        """The drain has scheduled messages still to hand over."""
        self._allowance = Allowance()
        self._made: Copy | None = None
        self._peers: set[str] = set()
        self._is_alone = True
        self._returned: dict[Copy, None] = {}
        """The copies that were opened again, and may have a newer one on a broker that has not answered since."""
        self._paused: dict[str, Copy] = {}
        self._paused_for_round: list[Copy] = []
        self._work = LongWork(turn)
        self._rounds = Rounds(turn.clock, queries, self._question, self._on_answers)
        self.reminders = Reminders(turn, self._rounds)
        self._asked_ticks_ms = 0
        copies.latecomers.on_waiting = lambda queue: self.ask(copies.by_queue[queue].name, True)
        queries.specialists[_SUBJECT] = self._answer

    def start(self) -> None:
        for copy in list(self._copies.by_queue.values()):
            if copy.has_left():
                self._departure(copy)
            if copy.has_left() or copy.seeks():
                self.reminders.later(copy.name)
        for name in self._copies.ended:
            self.reminders.later(name)

    # Clients.

    def on_durable(self, subscription: TopicSubscription, added: bool) -> None:
        copies = self._copies
        if added:
            is_new = subscription.queue not in copies.by_queue and "stamp" not in subscription.queue.record.details
            copy = copies.add(subscription)
            self._made = copy if is_new else None
        elif subscription.queue.deleted and subscription.queue in copies.by_queue:
            copy = copies.by_queue[subscription.queue]
            if copy.seeks():
                self._note_ended(copies.tell(copy))
            self._end_departure(copy)
            self._returned.pop(copy, None)
            copies.drop(copy)

    def on_consumer(self, consumer: Consumer, added: bool) -> None:
        subscription = consumer.topic_subscription
        copy = None if subscription is None else self._copies.by_queue.get(subscription.queue)
        if copy is None or copy.queue.policy.non_destructive:
            return
        if added:
            self._on_opened(copy, consumer.client.info, consumer.client.user)
            return
        if copy.consumer() is None:
            self._returned.pop(copy, None)
        if copy.seeks() or copy in self.departures:
            self.ask(copy.name)

    def _on_opened(self, copy: Copy, info: ConnectionInfo, user: User) -> None:
        copies, is_new = self._copies, copy is self._made
        self._made = None
        self._end_departure(copy)
        copy.opened_ticks_ms = int(self._clock.ticks_ms)
        claim = self._claim(info, user, copy.name)
        copy.add_proofs("lineage", fields.texts(claim, "lineage"))
        copy.add_proofs("connections", fields.texts(claim, "connections"))
        copy.details.update({key: claim[key] for key in ("used_ms", "user", "groups")})
        if is_new:
            copy.details.update(copies.stamps())
        copy.queue.save()
        if not self._bridges.all:
            return
        if claim["wide"] or info.fault_tolerant:
            copy.gate().doubts_until_ms = 0
        if claim["wide"] or info.failover_reconnect or claim["lineage"] or copy.seeks():
            copy.note("seeks", True)
            if is_new:
                copies.set_audit(copy, True)
                copies.hold(copy)
            else:
                self._returned[copy] = None
                copy.gate().unchecked_until_ms = copy.opened_ticks_ms
                self._pause(copy)
            self.ask(copy.name, True)

    def _claim(self, info: ConnectionInfo, user: User, name: str) -> dict[str, object]:
        """The fields of a description that come from the client."""
        settings = self._current.settings
        return {
            "name": name,
            "wide": settings.network_wide_client_ids,
            "used_ms": int(self._clock.now_ms),
            "connections": [fields.short(info.connection_id.value)] if info.fault_tolerant else [],
            "lineage": self._copies.lineage_of(name),
            **fields.user_fields(user, settings.plugins.authentication is not None),
        }

    def unsubscribe(self, info: ConnectionInfo, user: User, name: str) -> bool:
        claim = self._claim(info, user, name_of(info.client_id, name))
        may_have_one = bool(self._bridges.all and (claim["wide"] or info.failover_reconnect or claim["lineage"]))
        if may_have_one:
            self._note_ended(claim)
        return may_have_one

    def _note_ended(self, told: dict[str, object]) -> None:
        self._copies.note_ended(told)
        self.ask(fields.text(told, "name"), True)

    # When to ask.

    def ask(self, name: str, urgent: bool = False) -> None:
        self.reminders.hurry()
        self._rounds.add(name, urgent)

    def on_peers(self, names: dict[str, str]) -> None:
        """The first link to a broker may lead to copies that nobody looks for, such as those of a restored store."""
        self.reminders.hurry()
        linked = {bridge.peer for bridge in self._bridges.all.values() if bridge.link is not None}
        was_alone, self._is_alone = self._is_alone, not linked
        if linked and (was_alone or not linked <= self._peers):
            self._pause_returned()
        if not linked <= self._peers:
            self._peers |= linked
            self.look_again()

    def look_again(self) -> None:
        self._work.add(self._ask_about_all())

    def _pause_returned(self) -> None:
        """The link may bring what a subscriber that is back has consumed elsewhere."""
        self._turn.spend(len(self._returned) // 10, 0)
        for copy in self._returned:
            self._pause(copy)

    def _pause(self, copy: Copy) -> None:
        """The copy of a subscriber that is back waits for one round, which shows whether it has been elsewhere."""
        before = self._paused.get(copy.name)
        self._paused[copy.name] = copy
        copy.pause()
        if before is not None:
            before.resume()
        self._rounds.add(copy.name, True)

    def _resume(self, copy: Copy, is_doubted: bool, is_checked: bool) -> Steps:
        gate = copy.gate()
        is_last_pause = gate.pauses == 1
        if is_checked and is_last_pause:
            gate.note_checked()
        if copy.consumer() is not None and (is_doubted or (gate.has_unchecked and is_last_pause)):
            gate.doubts_until_ms, gate.has_unchecked = copy.opened_ticks_ms, False
            yield from copy.flag_backlog()
        if copy.consumer() is not None and not copy.queue.deleted:
            copy.details["served_ms"] = int(self._clock.now_ms)
            copy.queue.save()
        copy.resume()

    def _ask_about_all(self) -> Steps:
        for copy in list(self._copies.by_queue.values()):
            if copy.may_move(self._current.settings.network_wide_client_ids):
                self._rounds.add(copy.name)
            yield

    # Questions and answers.

    def _describe(self, copy: Copy) -> Description:
        told = self._copies.tell(copy)
        departure = self.departures.get(copy)
        if departure is not None and (departure.flush.is_done() or copy.gate().shut):
            told["relays"] = copy.is_empty()
        return Description(self._own_id, told)

    def _question(self, names: list[str]) -> dict[str, object]:
        told: list[dict[str, object]] = []
        flushes: dict[str, object] = {}
        demands: dict[str, object] = {}
        self._asked_ticks_ms = int(self._clock.ticks_ms)
        self._paused_for_round = [self._paused.pop(name) for name in names if name in self._paused]
        for name in names:
            if name in self._copies.ended:
                told.append(self._copies.ended[name])
            for copy in self._copies.by_name.get(name, []):
                told.append(self._describe(copy).told)
                departure, demand = self.departures.get(copy), copy.demand()
                if departure is not None:
                    departure.on_asked()
                if len(copy.queue.destination.raw) <= _MAX_ASKED_TOPIC:
                    demands[copy.terms()] = demand
                if departure is not None and departure.newer and copy.has_left():
                    newer = sorted({broker for _, broker in departure.newer})
                    subject = told[-1]["flush"] = fields.short(f"{demand} {newer}")
                    flushes[subject] = {**demand, "newer": newer}
        self._turn.spend(len(told), 0)
        asker = {"asker": self._own_id, "broker_name": self._own_name}
        return {_SUBJECT: told, "flushes": flushes, "demands": demands, **asker}

    def _answer(self, question: dict[str, object], done: Callable[[dict[str, object]], None]) -> None:
        asker, found = fields.text(question, "asker"), []
        heard = [Description(asker, each) for each in fields.parts(question, _SUBJECT)]
        self._turn.spend(len(heard), 0)
        for other in heard:
            for copy in list(self._copies.by_name.get(other.name, [])):
                self._meet(copy, other, fields.text(question, "broker_name"))
        for name in dict.fromkeys([each.name for each in heard]):
            own = [self._describe(copy) for copy in self._copies.by_name.get(name, []) if self._shows(copy, heard)]
            ended = [Description(self._own_id, self._copies.ended[name])] if name in self._copies.ended else []
            found += [each.told for each in own + ended if any(_are_copies(each, other) for other in heard)]
        asked = fields.part(question, "flushes")
        flushes = {subject: self._flushes.about(asker, fields.part(asked, subject)) for subject in asked}
        demands = fields.part(question, "demands")
        away = {terms: self._flushes.out_of_reach(fields.part(demands, terms)) for terms in demands}
        answer = {_SUBJECT: found, "flushes": flushes, "out_of_reach": away, "broker_name": self._own_name}
        done({**answer, "now_ms": int(self._clock.now_ms), **self._flushes.about_broker()})

    def _shows(self, copy: Copy, heard: list[Description]) -> bool:
        """A copy is hidden from a user who may not have its messages, so that nothing waits for them."""
        own = self._describe(copy)
        return any(each.name == copy.name and (own.is_newer(each) or self._allows(copy, each, READ)) for each in heard)

    def _allows(self, copy: Copy, other: Description, right: str) -> bool:
        """A client id is no secret. So another user than the copy's last needs the right under this broker's rules."""
        user = fields.user_of(other.told)
        is_same = bool(user.name) and user.name == fields.text(copy.details, "user") and right == READ
        return is_same or self._access.allows(user, right, copy.queue.destination)

    def _meet(self, copy: Copy, other: Description, broker_name: str) -> None:
        """Does what follows from the news of another copy."""
        if copy.queue.deleted or copy.queue.policy.non_destructive:
            return
        own, consumer = self._describe(copy), copy.consumer()
        if not _are_copies(own, other):
            return
        if other.terms == own.terms:
            note_rival(copy, other)
        if consumer is not None and other.open_ms:
            if own.connection != other.connection:
                self.reminders.later(
                    copy.name
                )  # two applications have it open, and each keeps its copy until one closes
                return
            if other.open_ms < own.open_ms:
                if self._allows(copy, other, READ):
                    consumer.connection.close(f"it has connected again, to broker {broker_name!r}")
                    self.ask(copy.name)
                return
        if not other.is_newer(own):
            if not copy.seeks() and other.terms == own.terms:
                copy.note("seeks", True)
                self.reminders.later(copy.name)
        elif consumer is not None and consumer.closed:
            self.ask(copy.name)
        elif not copy.has_left() and (consumer is not None or (own.used_ms > other.used_ms and not other.open_ms)):
            was_serving = consumer is not None and not self._waits_since_opened(copy, own)
            new = self.renew(copy, other.stamp)
            if was_serving:  # the copies between hand over to the new one, whose audit lacks what this one delivered
                copy.details["served_ms"] = new.stamp
                copy.queue.save()
        elif not self._allows(copy, other, READ):
            return
        elif other.terms == own.terms:
            self._follow(copy, other, broker_name)
        elif self._allows(copy, other, UNSUBSCRIBE):
            self._discard(copy, broker_name)

    def _waits_since_opened(self, copy: Copy, own: Description) -> bool:
        is_paused = self._paused.get(copy.name) is copy or copy in self._paused_for_round
        return is_paused and own.served_ms < own.used_ms

    def renew(self, copy: Copy, above: int) -> Copy:
        self._end_departure(copy)
        self._returned.pop(copy, None)
        new = self._copies.renew(copy, above)
        self._departure(copy)
        self.ask(copy.name, True)
        return new

    def stay_for_job(self, copy: Copy, due_ms: int) -> None:
        """Keeps a copy for a scheduled message that a drained peer is about to hand over."""
        copy.details[JOB_DUE] = max(due_ms, copy.job_due_ms)
        copy.queue.save()
        if copy.has_left():
            copy.gate().shut = False
            self._departure(copy)
            self.ask(copy.name, True)

    def _follow(self, copy: Copy, newer: Description, broker_name: str) -> None:
        departure = self._departure(copy)
        self._copies.give_lineage(copy)
        copy.subscription.moved_to = broker_name
        if (newer.stamp, newer.broker) not in departure.newer:
            departure.newer[newer.stamp, newer.broker] = newer
            departure.has_had_round = False
            departure.hurry()
            self.ask(copy.name)

    def _discard(self, copy: Copy, broker_name: str) -> None:
        log.info(
            "removing %s with its %d messages: it was ended or changed on %r",
            copy,
            copy.queue.size,
            broker_name,
            extra=about(copy.queue.destination, peer=broker_name),
        )
        copy.note("seeks", False)
        self._end_departure(copy)
        self._copies.remove(copy)

    def _departure(self, copy: Copy) -> Departure:
        if copy not in self.departures:
            self.departures[copy] = Departure(copy, self._own_id, self._copies, self._post, self._allowance)
        return self.departures[copy]

    def _end_departure(self, copy: Copy) -> None:
        if copy in self.departures:
            self.departures.pop(copy).stop()

    # What a round shows.

    def _on_answers(self, names: list[str], question: dict[str, object], answers: Answers) -> None:
        self._copies.note_round(answers, self._asked_ticks_ms)
        heard: dict[str, list[Description]] = {name: [] for name in names}
        for broker, answer in answers.answers.items():
            for other in [Description(broker, each) for each in fields.parts(answer, _SUBJECT)]:
                heard.setdefault(other.name, []).append(other)
                for each in list(self._copies.by_name.get(other.name, [])):
                    self._meet(each, other, fields.text(answer, "broker_name"))
        doubted: set[Copy] = set()
        whole = is_whole(answers)
        to_park: list[str] = []
        for told in fields.parts(question, _SUBJECT):
            own = Description(self._own_id, told)
            others = [each for each in heard[own.name] if _are_copies(own, each)]
            copy = self._copies.find(own.name, own.stamp)
            self._turn.spend(1 + len(answers.answers) // 10, 0)
            if copy is not None and own.terms:
                alike = [each for each in others if each.terms == own.terms]
                if is_in_doubt(copy, alike, answers, own.terms):
                    doubted.add(copy)
                self._review(copy, own, alike, answers, whole, copy in doubted)
            departure = None if copy is None else self.departures.get(copy)
            if not whole and (departure is None or departure.is_idle()):
                to_park.append(own.name)
            elif self._copies.ended.get(own.name) is told:
                self._review_ended(own, others)
            elif copy is not None and not copy.queue.deleted:
                if others or departure is not None or copy.holds():
                    self.reminders.later(copy.name)
                else:
                    self._returned.pop(copy, None)
                    self._copies.settle(copy)
        is_checked = len(self._paused_for_round) > 0 and have_all_answered(answers)
        for paused in self._paused_for_round:
            self._work.add(self._resume(paused, paused in doubted, is_checked))
        self._paused_for_round = []
        self.reminders.note_round(answers, whole, to_park)

    def _review_ended(self, own: Description, others: list[Description]) -> None:
        if any(own.is_newer(each) and each.terms for each in others):
            self.reminders.later(own.name)
        else:
            self._copies.forget_ended(own.name)

    def _review(
        self, copy: Copy, own: Description, others: list[Description], answers: Answers, whole: bool, has_rivals: bool
    ) -> None:
        older = [each for each in others if own.is_newer(each)]
        if not others or (not older and copy.has_left()):
            self._copies.release(copy)
        departure = self.departures.get(copy)
        if departure is None:
            return
        newer = {(each.stamp, each.broker) for each in others if each.is_newer(own)}
        for key in [key for key in departure.newer if key not in newer and (whole or key[1] in answers.answers)]:
            del departure.newer[key]
        if not departure.newer:
            self._review_alone(departure, whole)
            return
        departure.rounds_alone = 0
        if "flush" in own.told:
            brokers = [broker for _, broker in departure.newer]
            subject = fields.text(own.told, "flush")
            departure.flush.note_round(answers, subject, brokers, whole, int(self._clock.ticks_ms))
            is_needed = any(not each.relays for each in older) or (
                bool(older) and self._own_id not in brokers and not self.is_retiring
            )
            if whole and not is_needed and self._retire(departure):
                return
        if departure.flush.can_go_on and (copy.has_left() or not departure.obstacle):
            self._rounds.add(copy.name)
        departure.go_on(has_rivals, whole or have_all_answered(answers))

    def _review_alone(self, departure: Departure, whole: bool) -> None:
        copy = departure.copy
        departure.rounds_alone += 1 if whole else 0
        if not copy.has_left():
            self._end_departure(copy)
        elif departure.rounds_alone >= _ROUNDS_ALONE and all(
            each.has_left() for each in self._copies.by_name[copy.name]
        ):
            self._end_departure(copy)
            self._copies.come_back(copy)

    def _retire(self, departure: Departure) -> bool:
        """Takes the next step toward the removal of a copy that has left. Returns whether it is gone."""
        copy, flush = departure.copy, departure.flush
        if (self.has_jobs and copy.job_due_ms > 0) if self.is_retiring else copy.awaits_job():
            return False
        if copy.gate().shut:
            if flush.is_done() and copy.is_empty():
                self._end_departure(copy)
                self._copies.remove(copy)
                return True
        elif departure.has_told_last() and (flush.is_replaced() or (self.is_retiring and flush.is_beyond_reach())):
            copy.gate().shut = True
            departure.flush = Flush(0)
        return False


class RouteNews(Watcher):
    def __init__(self, own_id: str, moves: Moves) -> None:
        self._own_id = own_id
        self._moves = moves

    def on_demand(self, demand: Demand, origin: str) -> None:
        if demand.kind == DURABLE and origin != self._own_id:
            self._moves.reminders.hurry()


def _are_copies(one: Description, other: Description) -> bool:
    is_itself = (one.stamp, one.broker) == (other.stamp, other.broker)
    return one.name == other.name and not is_itself and one.is_related(other)
