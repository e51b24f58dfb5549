"""Builds the parts of the network from those of a broker, and starts and stops them."""

from waystation.core.broker import Broker
from waystation.core.clients.observer import Observer
from waystation.core.queues.destination import Destination
from waystation.model.ids import BrokerId
from waystation.model.settings.network import NetworkConnector
from waystation.model.settings.transport import Endpoint
from waystation.model.structure import Structure
from waystation.network.activemq.dialect import ActiveMqDialect
from waystation.network.bridges.lineage import RUN_CHOICES, OwnRuns
from waystation.network.bridges.links import Links
from waystation.network.bridges.registry import Bridges
from waystation.network.bridges.remote_destinations import RemoteDestinations
from waystation.network.connectors.acceptor import Acceptor
from waystation.network.connectors.connector import Connector, Dialer
from waystation.network.connectors.registry import Connectors
from waystation.network.diagnostics.find.answer import FindAnswerer
from waystation.network.diagnostics.moved_subscribers import MovedSubscribers
from waystation.network.diagnostics.queries import NetworkQueries
from waystation.network.diagnostics.views import NetworkViews
from waystation.network.diagnostics.why.answer import StatusAnswerer
from waystation.network.drain.clients import Clients
from waystation.network.drain.drain import Drain
from waystation.network.drain.drained_peers import DrainedPeers
from waystation.network.drain.holdings import Holdings
from waystation.network.drain.peers import Peers
from waystation.network.drain.target import Target
from waystation.network.drain.ways_round import WaysRound
from waystation.network.forwarding.inbound import Inbound
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.queue_forwarding import QueueForwarding
from waystation.network.forwarding.shared_queues import SharedQueues
from waystation.network.forwarding.topic_forwarding import TopicForwarding
from waystation.network.moves.service import MoveService
from waystation.network.native.admission import Admissions
from waystation.network.native.commands import NATIVE_COMMANDS
from waystation.network.native.dialect import NativeDialect
from waystation.network.routing.local_demand import LocalDemand
from waystation.network.routing.next_hop import NextHop
from waystation.network.routing.route_table import Demand, RouteTable, Watcher
from waystation.runtime.long_work import LongWork
from waystation.wire.openwire.channel import Channel


class _Changes(Observer):
    """Passes on the broker's events that the links and the topic forwarding need."""

    def __init__(self, links: Links, topics: TopicForwarding) -> None:
        self._links = links
        self._topics = topics

    def on_destination(self, target: Destination, added: bool) -> None:
        if not (added or target.destination.is_queue):
            self._topics.drop_topic(target.destination)

    def on_rights_changed(self) -> None:
        self._links.on_rights_changed()


class _RemoteDemand(Watcher):
    """Passes on changes in other brokers' demand."""

    def __init__(
        self, own_id: BrokerId, remote: RemoteDestinations, queues: QueueForwarding, topics: TopicForwarding
    ) -> None:
        self._own_id = own_id.value
        self._remote = remote
        self._queues = queues
        self._topics = topics

    def on_demand(self, demand: Demand, origin: str) -> None:
        if origin == self._own_id:
            return
        self._remote.on_demand(demand, origin)
        if demand.destination.is_queue:
            self._queues.on_demand(demand)
        else:
            self._topics.on_demand(demand)


class Network:
    """Call `start` before any client connects, since it takes back the messages that were in doubt."""

    def __init__(self, broker: Broker, dialer: Dialer) -> None:
        identity, turn, clock, storage = broker.identity, broker.turn, broker.clock, broker.storage
        current, destinations, virtual = broker.current, broker.destinations, broker.virtual
        sending: dict[NextHop, Link] = {}
        self.broker = broker
        self.table = table = RouteTable(clock)
        self._queues = QueueForwarding(identity, turn, destinations, virtual, table, sending)
        self._topics = topics = TopicForwarding(turn, storage, destinations, virtual, broker.queues, table, sending)
        ownership = self._queues.ownership
        inbound = Inbound(
            identity.id,
            current,
            broker.intake,
            destinations,
            virtual,
            broker.temporary,
            broker.audit,
            topics,
            ownership,
        )
        self._bridges = bridges = Bridges(identity.id, turn, storage, current, table, topics)
        self._links = links = Links(
            identity, turn, broker.logins, broker.advisories, table, topics, bridges, sending, self._observe_broker
        )
        self.links = links.up
        self.on_peers = links.on_peers
        self._shared = SharedQueues(turn, destinations, broker.shared, table, links.up)
        self._remote = RemoteDestinations(
            turn, current, destinations, virtual, broker.temporary, table, links.up, self._shared
        )
        self.queries = NetworkQueries(identity, clock, links.up)
        self.moves = MoveService(
            identity,
            current,
            storage,
            broker.access,
            broker.queues,
            broker.subscriptions,
            table,
            topics.backlogs,
            inbound,
            bridges,
            links,
            self.queries,
        )
        self._runs = OwnRuns(identity, storage, dialer.chance(RUN_CHOICES))
        admissions = Admissions(identity.name, clock, storage, self._runs, bridges, links)
        native = NativeDialect(
            identity,
            broker.access,
            links,
            inbound,
            broker.retained,
            admissions,
            self._remote,
            self.queries.hear,
            self.moves.hear,
            ownership,
            dialer.chance,
        )
        activemq = ActiveMqDialect(
            identity, storage, broker.access, broker.advisories, bridges, links, inbound, broker.retained, topics
        )
        self.drain = links.watcher = self._make_drain(inbound)
        self.offered_properties = native.offered_properties
        self._acceptor = Acceptor(identity.id, links, native, activemq)
        self.connectors = Connectors(
            clock,
            bridges,
            lambda connector, peer: Connector(connector, peer, identity.id, turn, dialer, bridges, native, activemq),
        )
        self.views = NetworkViews(identity.started_ms, table, bridges, links.up, self.connectors, topics.backlogs)
        self.queries.answerer = StatusAnswerer(identity, turn, destinations, bridges, self.views).answer
        finder = FindAnswerer(identity, storage, broker.queues, broker.transactions, bridges, links.up, self.views)
        finder.serve(self.queries)
        self._demand: LocalDemand | None = None
        self._work = LongWork(turn)

    @property
    def stopping(self) -> bool:
        return self._links.stopping

    def start(self) -> None:
        broker, bridges = self.broker, self._bridges
        self.table.watchers.append(_RemoteDemand(broker.identity.id, self._remote, self._queues, self._topics))
        bridges.restore(broker.queues)
        if self._runs.has_new_identity:
            bridges.start_afresh()
        if bridges.all or self._runs.has_new_identity:
            self._runs.note_identity()
        self.moves.start(broker.observers)
        if bridges.all:
            self._queues.ownership.await_links()
            self._observe_broker()
        self.drain.restore()
        self.configure(broker.settings.network_connectors)

    def configure(self, connectors: tuple[NetworkConnector, ...]) -> None:
        """Applies the connectors, and the virtual destinations that the broker has been given."""
        self.connectors.configure(connectors)
        if self._demand is not None:
            self._work.add(self._demand.review_virtual())
            self._work.add(self._demand.review_exclusive())
            self._queues.review_virtual()
            self._topics.forget_routes()

    def discovered(self, connector: NetworkConnector, endpoint: Endpoint, alive: bool) -> None:
        self.connectors.discovered(connector, endpoint, alive)

    def stop(self) -> None:
        """Starts to end the links. Each leaves `links` when it has nothing in doubt."""
        self._links.stopping = True
        self.connectors.stop()
        for link in list(self.links):
            link.leave("the broker is stopping")

    def prepare(self, channel: Channel) -> None:
        """Lets an accepted connection decode the native dialect."""
        channel.frames.reader.catalogue = NATIVE_COMMANDS

    def offer(self, channel: Channel, command: Structure, url: str) -> bool:
        return self._acceptor.offer(channel, command, url)

    def _make_drain(self, inbound: Inbound) -> Drain:
        broker, backlogs, work = self.broker, self._topics.backlogs, LongWork(self.broker.turn)
        target = Target(
            broker.id.value,
            broker.access,
            broker.destinations,
            broker.shared,
            broker.retained,
            broker.scheduler,
            broker.intake,
            inbound,
            self.table,
        )
        return Drain(
            broker.storage,
            work,
            broker.scheduler,
            broker.retained.table,
            Clients(broker.turn, broker.clients, broker.connections, broker.transactions, broker.intake),
            Holdings(work, broker.queues, broker.shared, broker.retained.table, backlogs),
            Peers(broker.id.value, self._links, self._bridges),
            DrainedPeers(broker.clock, self._links, self._bridges, backlogs),
            target,
            self.moves,
            WaysRound(broker.id.value, broker.turn, self._bridges, self.table, self.queries),
        )

    def _observe_broker(self) -> None:
        """Hooks into the broker at the first link, so that a broker that never has one pays nothing."""
        if self._demand is not None:
            return
        broker = self.broker
        demand = self._demand = LocalDemand(
            broker.identity,
            broker.current,
            broker.destinations,
            broker.policies,
            broker.virtual,
            broker.subscriptions,
            broker.shared,
            broker.temporary,
            self.table,
        )
        moved = MovedSubscribers(broker.identity.name, broker.clock, broker.subscriptions, self.queries)
        broker.observers.extend(
            [demand, self._queues, self._remote, self._shared, _Changes(self._links, self._topics), moved]
        )
        broker.destinations.relay = self._topics
        self.moves.use(demand)
        consumers = [each for client in broker.clients.values() for each in client.consumers.values()]
        self._work.add(demand.add_existing(consumers))
