"""A broker as its operator sees it: a store, a configuration, and one process after another."""

from dataclasses import replace

from simulator.disk import Volume
from simulator.process import Process, Tuning
from simulator.world import World
from waystation.model.destination import queue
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
        self.tuning = Tuning()
        self.troubled = False
        """A mishap has hit it and is not over."""
        self.clients: list = []
        """Every connection that an application has made to it."""
        self._process: Process | None = None

    @property
    def process(self) -> Process:
        """The latest of its processes, which may have ended."""
        assert self._process is not None, f"{self.name} has never started"
        return self._process

    @property
    def host(self) -> str:
        return self.hosts[0]

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.alive

    @property
    def listening(self) -> bool:
        return self.host in self.world.listeners

    def link(self, *others: "Node", **options) -> NetworkConnector:
        """Adds a connector to whichever of the others answers. The keywords are those of NetworkConnector."""
        ttl = options.pop("ttl", 1)
        peer = Peer(tuple(Endpoint(host, 61616) for other in others for host in other.hosts))
        options = {"name": f"to-{others[0].name}", "consumer_ttl": ttl, "message_ttl": ttl, **options}
        connector = NetworkConnector(peers=(peer,), **options)
        self.settings = replace(self.settings, network_connectors=(*self.settings.network_connectors, connector))
        return connector

    def start(self) -> None:
        self._process = Process(self.world, self.host, self.settings, self.volume, self.slow_disk, self.tuning)

    def reload(self, **changes) -> None:
        """Changes its settings, and has it reload them if it is running."""
        self.settings = replace(self.settings, **changes)
        if self.running:
            self.process.configure(self.settings)

    def kill(self) -> None:
        self.process.kill()

    def lose_power(self) -> None:
        self.process.kill(silently=True)
        assert self.volume is not None
        self.volume.lose_power()

    def fail_over(self) -> None:
        """Starts the standby, whether or not the master has ended. A single broker just starts again."""
        self.hosts.reverse()
        self.start()

    def wipe(self) -> None:
        self.volume = Volume(self.world.chance.getrandbits(64))

    def has(self, name: str) -> bool:
        """Whether a queue of that name exists."""
        return self.process.broker.destinations.find(queue(name)) is not None

    def backlogs(self) -> list[tuple[str, int]]:
        """The name and size of each stored queue that holds messages, but for retained messages."""
        held = [
            each for each in self.process.broker.queues.stored.values() if each.size and each.record.role != "retained"
        ]
        return [(f"{each.record.role} {each.destination.name}".strip(), each.size) for each in held]

    def waiting(self) -> int:
        """How many messages it holds."""
        return sum(size for _, size in self.backlogs())
