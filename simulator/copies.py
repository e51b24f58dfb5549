"""A second broker on a copy of a store, from its start until the operator has put things right."""

from dataclasses import replace
from functools import partial

from simulator.applications import Sender, Worker
from simulator.disk import AMPLE_BYTES, SimulatedStoreLock
from simulator.ledger import Draft, Ledger
from simulator.node import Node
from waystation.network.bridges.bridge import Bridge

_WATCH_MS = 10


def copy_of(original: Node, name: str = "copy") -> Node:
    """A broker named `name` on the host `copy`, with the original's settings and a copy of its store."""
    assert original.volume is not None
    copy = Node(original.world, "copy")
    copy.settings, copy.volume = replace(original.settings, name=name), original.volume.snapshot()
    copy.tuning = original.tuning
    copy.volume.capacity_bytes = AMPLE_BYTES
    return copy


def give_new_identity(node: Node) -> None:
    """Gives a stopped broker's store another identity, as `waystation store new-identity` does."""
    assert node.volume is not None
    store_lock = SimulatedStoreLock(node.volume, lambda: None, segment_bytes=32768)
    store = store_lock.take_over()
    store.adopt_identity("a-broker-of-its-own")
    store.flush(True, lambda: None)
    store_lock.stop()


class Copy:
    """A copy that dials the original's peers, has clients of its own, and is killed within six seconds."""

    def __init__(self, original: Node, nodes: list[Node], ledger: Ledger) -> None:
        self._world = world = original.world
        self._ledger = ledger
        connectors = original.settings.network_connectors
        dialled = {endpoint.host for each in connectors for peer in each.peers for endpoint in peer.endpoints}
        self._peers = [each for each in nodes if each.host in dialled]
        self._identity = original.process.broker.id.value
        self.deceived: dict[Node, None] = {}
        """The peers that took it for the original."""
        self.node = copy_of(original, world.chance.choice((original.name, "copy")))
        self.node.start()
        self._is_over = False
        ledger.copied_ms = world.now_ms
        life_ms = world.chance.randint(200, 6000)
        sender = Sender(self.node, ledger)
        for _ in range(10):
            world.after(world.chance.randrange(life_ms), partial(sender.send, Draft("work", ("work",))))
        if world.chance.random() < 0.5:
            world.after(life_ms, Worker(self.node, ledger, "work", "work").dismiss)
        world.after(life_ms, self.node.kill)
        self._watch()

    def put_right(self) -> None:
        """The copy becomes a broker of its own, with no links. Each peer that it deceived forgets it."""
        while any(bridge.link is not None for peer in self._peers for bridge in self._bridges_of(peer)):
            self._world.run(100)  # a peer is forgotten only once its link is down, and a narrow one ends late
        self._is_over = True
        for peer in self.deceived:
            peer.process.tell(partial(self._forget, peer))
        give_new_identity(self.node)
        self.node.settings = replace(self.node.settings, network_connectors=())
        self.node.start()

    def _forget(self, peer: Node) -> None:
        for link in peer.process.network.views.links():
            if link.peer == self._identity:
                peer.process.network.views.forget_peer(link.key)

    def _bridges_of(self, peer: Node) -> list[Bridge]:
        address = f"tcp://{self.node.host}"
        return [bridge for bridge in peer.process.network._bridges.all.values() if bridge.address == address]

    def _watch(self) -> None:
        for peer in self._peers:
            if self._bridges_of(peer):
                self.deceived[peer] = None
        if self.deceived:
            self._ledger.deceived_ms = self._world.now_ms
        if not self._is_over:
            self._world.after(_WATCH_MS, self._watch)
