"""The settings of one broker."""

from dataclasses import dataclass
from pathlib import Path

from waystation.model.destination import Destination
from waystation.model.settings.network import NetworkConnector
from waystation.model.settings.persistence import HaPolicy, MemorySettings, StoreSettings
from waystation.model.settings.plugins import Plugins, User
from waystation.model.settings.policy import CompositeDestination, MirroredQueue, PolicyEntry, SystemUsage, VirtualTopic
from waystation.model.settings.transport import SslContext, TransportConnector


@dataclass(frozen=True)
class ConsoleSettings:
    host: str = "127.0.0.1"
    port: int = 8161
    users: tuple[User, ...] = ()
    """From ActiveMQ's own users files. With none, `admin:admin` works on loopback."""
    tls: SslContext | None = None
    jmx_port: int | None = None
    """A `connectorPort`, where operators expect JMX over RMI."""


@dataclass(frozen=True)
class BrokerSettings:
    name: str = "localhost"
    source: Path | None = None
    """The file that was read."""
    data_directory: Path = Path("activemq-data")
    store: StoreSettings = MemorySettings()
    ha_policy: HaPolicy | None = None
    delete_all_messages_on_startup: bool = False
    transport_connectors: tuple[TransportConnector, ...] = ()
    network_connectors: tuple[NetworkConnector, ...] = ()
    console: ConsoleSettings | None = None
    ssl_context: SslContext | None = None
    destinations: tuple[Destination, ...] = ()
    policies: tuple[PolicyEntry, ...] = ()
    virtual_topics: tuple[VirtualTopic, ...] = (VirtualTopic(),)
    composite_destinations: tuple[CompositeDestination, ...] = ()
    mirrored_queue: MirroredQueue | None = None
    usage: SystemUsage = SystemUsage()
    plugins: Plugins = Plugins()
    advisory_support: bool = True
    scheduler_support: bool = False
    populate_user_id: bool = False
    destination_purge_period_ms: int = 0
    offline_durable_subscriber_timeout_ms: int | None = None
    allow_temp_auto_creation_on_send: bool = False
    temp_destination_grace_ms: int = 5_000
    """How long a `failover:` client's temporary destinations outlast its socket (`timeBeforePurgeTempDestinations`)."""
