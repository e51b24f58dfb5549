"""Retained messages that are published on any broker. At rest, all brokers must show the latest one."""

from simulator.applications import log_in
from simulator.deployment import Deployment
from simulator.features.feature import Feature
from simulator.ledger import Draft, Sent

_TOPIC = "topic://state"
_SPREAD_MS = 5000
_READ_MS = 500
"""A login, a subscription and a fetch from a distant store can take over 100 ms together."""


class Retained(Feature):
    share = 0.2

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._published: list[Sent] = []

    def step(self) -> None:
        sent = self.deployment.send(self.deployment.any_node(), Draft(_TOPIC, fields={"ActiveMQ.Retain": True}))
        if sent is not None:
            self._published.append(sent)

    def at_rest(self) -> None:
        """Checks only where every broker reaches every other, and no store was restored or copied."""
        nodes = self.deployment.nodes
        connected = all(self.deployment.reaches(one, other) for one in nodes for other in nodes)
        if connected and not (self.ledger.restored_ms or self.ledger.copied_ms):
            self.world.run(_SPREAD_MS)
            readers = {node.name: log_in(node).consume(_TOPIC, retroactive=True) for node in nodes}
            self.world.run(_READ_MS)
            self._check({name: reader.texts for name, reader in readers.items()})

    def _check(self, shown: dict[str, list[str]]) -> None:
        self.deployment.counts["retained messages compared"] += 1
        first = next(iter(shown.values()))
        if len(first) > 1 or any(texts != first for texts in shown.values()):
            self.ledger.complaints.append(f"the brokers disagree on the retained message: {shown}")
            return
        kept_ms = self.ledger.sent[first[0]].confirmed_ms if first else 0
        for sent in self._published:
            if sent.accepted and kept_ms is not None and kept_ms < sent.sent_ms:
                self.ledger.complaints.append(f"the brokers retain {first} although {sent.text} came later")
