"""The life of a feature within a run."""

from functools import partial

from simulator.applications import HABITS, Worker
from simulator.deployment import Deployment
from simulator.node import Node

STORM_MS = 10_000
"""How long the applications are busy and the mishaps strike."""


class Feature:
    """The constructor changes the brokers' settings before they start. The methods are called in their order here."""

    share = 0.35
    """The share of seeds that draw it."""
    steps = 6
    """How often `step` is called."""
    queues: tuple[str, ...] = ()
    """Its queues that may be consumed on any broker. Each gets a consumer at some time, and enough more at the end."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.world = deployment.world
        self.chance = deployment.chance
        self.ledger = deployment.ledger

    def start(self) -> None:
        """The brokers have just started."""
        for name in self.queues:
            self.world.after(self.chance.randrange(STORM_MS), partial(self.consume, self.deployment.any_node(), name))

    def step(self) -> None:
        """Does one thing, at a random time among the mishaps."""

    def wind_down(self, served: list[Node]) -> None:
        """No new mishap will strike. Every broker reaches one of `served`, so consumers there can empty all queues."""
        for node in served:
            for name in self.queues:
                self.consume(node, name)

    def clear_up(self) -> None:
        """All mishaps are over. A copy of a store may hold messages that no other broker has."""
        for node in self.deployment.copies:
            for name in self.queues:
                self.consume(node, name)

    def at_rest(self) -> None:
        """All links are up and all queues are empty."""

    def outwait(self) -> None:
        """The last messages have not drained. Lets the time pass for which a stated limit may keep them."""

    def unfinished(self) -> list[str]:
        """What must still happen. The run waits for it, and fails if it never does."""
        return []

    def consume(self, node: Node, name: str) -> None:
        Worker(node, self.ledger, name, name, self.chance.choice(HABITS))

    def send_from(self, source) -> None:
        """Sends one message of a source to any broker."""
        node = self.deployment.any_node()
        self.deployment.send(node, self.deployment.draft(node, source))
