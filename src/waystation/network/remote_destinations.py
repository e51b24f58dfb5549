"""Makes the destinations exist here that are in demand elsewhere, so that senders and virtual topics find them."""

from waystation.core.broker import Broker
from waystation.core.destinations import check_name
from waystation.model.errors import RefusedError
from waystation.network.route import TEMPORARY
from waystation.network.route_table import Demand


def mirror_destination(broker: Broker, demand: Demand, origin: str) -> None:
    destination = demand.destination
    if destination in broker.temporary.owners:
        return
    if destination.is_wildcard and not broker.virtual.is_subscription(destination):
        return
    if origin not in demand.origins:
        if demand.kind == TEMPORARY and not demand.origins:
            # Its owner may only be moving to another broker, or a link may be about to return.
            broker.temporary.end_after(destination, 0 if demand.ended else broker.settings.temp_destination_grace_ms)
        return
    if broker.destinations.find(destination) is None:
        try:
            check_name(destination)
            broker.destinations.check_room(destination)
        except RefusedError:
            return  # a sender is told the same, and nothing else needs the destination
    if not destination.is_temporary:
        broker.destinations.ensure(destination)
    elif demand.kind == TEMPORARY:
        broker.temporary.keep(destination)
