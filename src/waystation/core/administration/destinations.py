"""Creating, pausing and removing destinations."""

from waystation.core.broker import Broker
from waystation.core.destinations import check_name
from waystation.core.live_destination import LiveDestination
from waystation.core.queue import Queue
from waystation.model.destination import Destination
from waystation.model.errors import InvalidDestinationError


def create(broker: Broker, destination: Destination) -> LiveDestination:
    check_name(destination)
    if destination.is_wildcard or destination.is_composite or destination.is_temporary:
        raise InvalidDestinationError(f"{destination} is a pattern, a list or temporary: name one queue or topic")
    if broker.destinations.find(destination) is None:
        broker.destinations.check_room(destination)
    return broker.destinations.ensure(destination)


def check_removable(broker: Broker, live: LiveDestination) -> None:
    if live.destination.is_temporary:
        raise InvalidDestinationError(f"{live.destination} is temporary, and ends with its connection")
    broker.destinations.check_unused(live)


def remove(broker: Broker, live: LiveDestination) -> None:
    if not live.deleted:
        check_removable(broker, live)
        broker.destinations.remove(live)


def set_paused(queue: Queue, paused: bool) -> None:
    """As in ActiveMQ, a restart ends a pause."""
    queue.paused = paused
    queue.dispatch()
