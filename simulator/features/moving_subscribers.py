"""A durable subscriber that goes from broker to broker, as a `failover:` client or as an application that restarts."""

from dataclasses import replace

from simulator.applications import PASSWORD, STAFF, Worker
from simulator.clients import Connection, Failover
from simulator.deployment import COLOURS, Deployment, selector
from simulator.features.feature import STORM_MS, Feature
from simulator.ledger import Draft, Ledger
from simulator.node import Node
from waystation.network.forwarding.durable_backlogs import INHERITANCE_MS

_TOPIC = "topic://tickets"
_TRAVELLER = "traveller"
_STAYER = "stayer"


class _Traveller(Worker):
    def __init__(self, node: Node, ledger: Ledger, failover: Failover | None, habit: str, colour: str) -> None:
        self._failover = failover
        super().__init__(node, ledger, _TRAVELLER, _TOPIC, habit, subscription_name="s", selector=selector(colour))

    def _log_in(self) -> Connection:
        return Connection(self.node, _TRAVELLER, STAFF, PASSWORD, self._failover)


class MovingSubscribers(Feature):
    """It moves only where its backlog can follow, and is owed what is published within reach of its first broker."""

    share = 0.25
    steps = 30

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._failover = self.chance.choice((Failover(), None))
        for node in deployment.nodes:
            node.settings = replace(node.settings, network_wide_client_ids=self._failover is None)
        self._colour = self.chance.choice(("", "", *COLOURS))
        self._visited = [deployment.any_node()]
        self._home = self._visited[0]
        self._worker: Worker | None = None
        self._neighbour = self.chance.choice((None, deployment.any_node()))
        """The broker of another subscriber of the topic, to which its messages go before any move."""

    def start(self) -> None:
        self._open(self._visited[0])
        if self._neighbour is not None:
            Worker(self._neighbour, self.ledger, _STAYER, _TOPIC, subscription_name="s")
        for _ in range(self.chance.choice((1, 1, 2, 5))):
            self.world.after(4000 + self.chance.randrange(STORM_MS), self._leave)

    def step(self) -> None:
        node = self.deployment.any_node()
        for _ in range(self.chance.choice((1, 1, 4))):
            self.deployment.send(node, self.deployment.draft(node, self._draft))

    def clear_up(self) -> None:
        """A restored or copied store may lack the subscription, or have it once more, at any step of a move."""
        if self.ledger.restored_ms or self.ledger.copied_ms:
            self.ledger.may_repeat[_TRAVELLER] = "repeated by a move beside a restored or copied store"
            for sent in self.ledger.sent.values():
                sent.draft.owed_to = tuple(each for each in sent.draft.owed_to if each != _TRAVELLER)

    def outwait(self) -> None:
        if any(name == "relay tickets" for node in self.deployment.nodes for name, _ in node.backlogs()):
            self.world.run(INHERITANCE_MS)  # copies for the old broker that its withdrawal overtook wait this long

    def at_rest(self) -> None:
        self.outwait()
        counts = self.deployment.counts
        is_calm = all(name.startswith("seeds with") for name in +counts)
        if is_calm and self.deployment.is_tree:
            self.ledger.ordered.add(_TRAVELLER)
        if not is_calm and (len(self._visited) > 2 or counts["seeds with narrow-links"]):
            self.ledger.may_repeat_flagged[_TRAVELLER] = "flagged and repeated by a move among mishaps"
        counts["moves of a subscriber"] += len(self._visited) - 1
        if self.ledger.deceived_ms:  # the operator has forgotten a peer, and so ended the old copies' wait for it
            self._home = self._visited[-1]
        for node in self.deployment.nodes:
            self.deployment.send(node, self.deployment.draft(node, self._draft))

    def unfinished(self) -> list[str]:
        """An old copy may stay only to pass on what is published out of reach of the subscriber."""
        nodes, last = self.deployment.nodes, self._visited[-1]
        kept = {node: node.process.broker.subscriptions for node in nodes}
        faults = [
            f"{node.name} still collects for {_TRAVELLER}"
            for node in nodes
            if (_TRAVELLER, "s") in kept[node].durable and node is not last
        ]
        if all(self.deployment.reaches(node, each) for node in nodes for each in self._visited):
            faults += [f"{node.name} keeps an old copy of a subscription" for node in nodes if kept[node].left]
        return faults

    def _leave(self) -> None:
        if self._worker is not None:
            self._worker.dismiss(self.chance.random() < 0.5)
            self._worker = None
            self.world.after(self.chance.choice((5, 50, 1500)), self._arrive)

    def _arrive(self) -> None:
        reaches = self.deployment.reaches
        near = [node for node in self.deployment.nodes if all(reaches(each, node) for each in self._visited)]
        self._visited.append(self.chance.choice([node for node in near if node is not self._visited[-1]] or near))
        self.deployment.note(f"{_TRAVELLER} moves to {self._visited[-1].name}")
        self._open(self._visited[-1])

    def _open(self, node: Node) -> None:
        habit = self.chance.choice(("steady", "slow", "batching"))
        self._worker = _Traveller(node, self.ledger, self._failover, habit, self._colour)

    def _draft(self, node: Node, colour: str) -> Draft:
        homes = {_STAYER: self._neighbour, _TRAVELLER: self._home if self._colour in ("", colour) else None}
        return Draft(
            _TOPIC,
            owed_to=tuple(name for name, home in homes.items() if home and self.deployment.reaches(node, home)),
            kept_from=() if homes[_TRAVELLER] else (_TRAVELLER,),
        )
