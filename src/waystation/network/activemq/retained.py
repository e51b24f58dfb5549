"""Retained messages across a link with ActiveMQ, which keeps each on the broker where it was published.

ActiveMQ's bridge subscribes with a copy of the first consumer's `ConsumerInfo`. If that consumer is retroactive, the
topic's retained message crosses once, flagged. Neither side keeps it, since later ones cross with no mark and the copy
would go stale.
"""

from typing import Final

from waystation.core.destinations.topic import TopicSubscription
from waystation.core.features.retained import RETAINED, Retained
from waystation.core.intake.retain_mark import is_set
from waystation.model.destination import TOPIC, DestinationName
from waystation.model.infos import ConsumerInfo
from waystation.model.message import Message
from waystation.model.selector import parse_selector
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.retained_reach import is_loadable, reach_over
from waystation.network.forwarding.topic_forwarding import TopicForwarding
from waystation.network.routing.topic_targets import TopicTargets
from waystation.runtime.clock import Timer
from waystation.runtime.long_work import LongWork, Steps

_ANSWER_MS: Final = 30_000
"""How long after the last question a flagged message counts as ActiveMQ's answer."""


class RetroactiveDemand:
    def __init__(self, link: Link, retained: Retained, topics: TopicForwarding) -> None:
        self._link = link
        self._retained = retained
        self._topics = topics
        self._asking: dict[TopicSubscription, set[DestinationName]] = {}
        """The subscriptions that wait for an answer, each with the topics that it has had."""
        self._timeout = Timer(link.channel.turn.clock, self._asking.clear)
        self._answering = LongWork(link.channel.turn)

    def ask(self, destination: DestinationName) -> bool:
        """Whether to announce a consumer as retroactive: for a subscription here that has not yet asked this peer."""
        key, asks = f"asked {self._link.peer}", False
        for subscription in self._retained.retroactive_subscriptions(destination):
            record = subscription.queue.record
            if destination in subscription.destination.parts() and not record.number(key):
                record.details[key], self._asking[subscription], asks = 1, set(), True
        if asks:
            self._timeout.cancel()
            self._timeout.set(_ANSWER_MS)
        return asks

    def take_answer(self, message: Message) -> bool:
        """Gives a flagged message to the subscriptions that asked, and to no other. Returns whether any had asked."""
        if not (self._asking and is_set(message, RETAINED)):
            return False
        topic = message.destination
        asking = [each for each in self._retained.retroactive_subscriptions(topic) if each in self._asking]
        held = self._retained.table.find(topic)
        for subscription in asking:
            if topic not in self._asking[subscription] and (held is None or held.version // 1000 < message.timestamp):
                self._asking[subscription].add(topic)
                self._retained.give_copy(message, subscription)
        return len(asking) > 0

    def answer(self, info: ConsumerInfo) -> None:
        """Sends the retained messages that a consumer behind the peer asks for. It must be the first of its route."""
        if info.retroactive and info.destination.kind == TOPIC:
            self._answering.add(self._send_retained(info))

    def _send_retained(self, info: ConsumerInfo) -> Steps:
        link, table = self._link, self._retained.table
        selector = parse_selector(info.selector) if info.selector.strip() else None
        targets = TopicTargets()
        targets.brokers[link.peer] = True
        seen: set[DestinationName] = set()
        for batch in table.topics_under(info.destination):
            for topic in batch:
                while link.sending and not is_loadable(table.find(topic), self._answering.wake):
                    self._answering.sleep()
                    yield
                if not link.sending:
                    return
                revision = table.find(topic)
                if revision is None or revision.is_cleared() or topic in seen:
                    continue
                seen.add(topic)
                if reach_over(link, revision) > len(info.broker_path):
                    message = table.load(revision)
                    link.channel.turn.spend(1, message.size())
                    if (selector is None or selector.matches(message)) and not self._topics.no_space_reason(message):
                        self._topics.pass_on(message, targets, [link.peer], False)
                yield
            yield
