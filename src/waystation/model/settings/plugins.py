"""Broker plugins."""

from dataclasses import dataclass, field
from pathlib import Path

from waystation.model.destination import Destination


@dataclass(frozen=True)
class Logging:
    log_all: bool = False
    connection_events: bool = True
    session_events: bool = True
    transaction_events: bool = False
    consumer_events: bool = False
    producer_events: bool = False
    internal_events: bool = False


@dataclass(frozen=True)
class TimeStamping:
    zero_expiration_override_ms: int = 0
    ttl_ceiling_ms: int = 0
    future_only: bool = False
    process_network_messages: bool = False


@dataclass(frozen=True)
class RedeliveryPolicy:
    destination: Destination | None = None
    """None for the default entry."""
    maximum_redeliveries: int = 6
    initial_delay_ms: int = 1_000
    delay_ms: int = 1_000
    maximum_delay_ms: int = -1
    use_exponential_back_off: bool = False
    back_off_multiplier: float = 5.0


@dataclass(frozen=True)
class Redelivery:
    policies: tuple[RedeliveryPolicy, ...] = ()
    fallback_to_dead_letter: bool = True
    send_to_dlq_if_max_retries_exceeded: bool = True


@dataclass(frozen=True)
class User:
    name: str
    password: str = field(default="", repr=False)
    groups: frozenset[str] = frozenset()
    certificate_subject: str = ""
    """Set for a user who logs in with a client certificate instead of a password. `/.../` is a regular expression."""


@dataclass(frozen=True)
class Authentication:
    """The simple plugin, or a JAAS plugin with its files read."""

    users: tuple[User, ...] = ()
    anonymous: User | None = None
    """Who a connection without credentials is, if it is let in."""
    guest: User | None = None
    """Who a connection with wrong credentials is, if it is let in (JAAS's guest module)."""
    certificates_over_tls: bool = False
    """The dual plugin: a TLS connection logs in by its certificate alone, and any other by password."""
    reloaded_files: tuple[Path, ...] = ()
    """Those of the login modules with `reload=true`."""


@dataclass(frozen=True)
class AuthorizationEntry:
    destination: Destination | None = None
    """None for the default entry, and for the entry on temporary destinations."""
    read: frozenset[str] = frozenset()
    write: frozenset[str] = frozenset()
    admin: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Authorization:
    entries: tuple[AuthorizationEntry, ...] = ()
    temporary: AuthorizationEntry | None = None
    most_specific: bool = False
    """Artemis's rule: the narrowest entry decides alone. In ActiveMQ every entry that matches adds its groups."""


@dataclass(frozen=True)
class Plugins:
    logging: Logging | None = None
    time_stamping: TimeStamping | None = None
    redelivery: Redelivery | None = None
    statistics: bool = False
    force_persistence: bool | None = None
    authentication: Authentication | None = None
    authorization: Authorization | None = None
    runtime_configuration_period_ms: int | None = None
