"""A broker as its operator sees it: a store, a configuration, and one process after another."""

from dataclasses import replace

from simulator.disk import Volume
from simulator.process import Process
from simulator.world import World
from waystation.model.settings.broker import BrokerSettings
from waystation.model.settings.network import NetworkConnector, Peer
from waystation.model.settings.transport import Endpoint


class Node:
    """The keywords are those of BrokerSettings. A pair has two hosts, which take turns."""

    def __init__(self, world: World, name: str, in_memory: bool = False, pair: bool = False, **settings) -> None:
        self.world = world
        self.name = name
        self.hosts = [name, f"{name}-standby"] if pair else [name]
        self.settings = BrokerSettings(name=name, **settings)
        self.volume = None if in_memory else Volume(world.chance.getrandbits(64))
        self.slow_disk = False
        self.process: Process | None = None

    @property
    def host(self) -> str:
        return self.hosts[0]

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.alive

    def link(self, *others: "Node", **options) -> NetworkConnector:
        """Adds a connector to whichever of the others answers. The keywords are those of NetworkConnector."""
        ttl = options.pop("ttl", 1)
        peer = Peer(tuple(Endpoint(host, 61616) for other in others for host in other.hosts))
        options = {"name": f"to-{others[0].name}", "consumer_ttl": ttl, "message_ttl": ttl, **options}
        connector = NetworkConnector(peers=(peer,), **options)
        self.settings = replace(self.settings, network_connectors=(*self.settings.network_connectors, connector))
        return connector

    def start(self) -> None:
        self.process = Process(self.world, self.host, self.settings, self.volume, self.slow_disk)

    def kill(self) -> None:
        self.process.kill()

    def lose_power(self) -> None:
        self.process.kill(silently=True)
        self.volume.lose_power()

    def fail_over(self) -> None:
        """The standby starts, whatever has become of the master."""
        self.hosts.reverse()
        self.start()

    def wipe(self) -> None:
        self.volume = Volume(self.world.chance.getrandbits(64))

    def waiting(self) -> int:
        """How many messages it holds."""
        return sum(queue.size for queue in self.process.broker.stored_queues.values())
