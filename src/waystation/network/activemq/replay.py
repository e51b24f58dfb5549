"""A bridge that ActiveMQ's `failover:` transport has reconnected underneath.

The transport repeats the login but not the `BrokerInfo`, so the bridge looks like a client. It would keep the old
peer's demand, and the way back of a duplex link would stay dead. An error makes ActiveMQ build it anew.
"""

from waystation.model.infos import ConnectionInfo
from waystation.model.structure import Failure, Structure
from waystation.wire.openwire.channel import Channel
from waystation.wire.openwire.commands import ConnectionFailure


def turn_away_replayed_bridge(channel: Channel, command: Structure) -> bool:
    if not (isinstance(command, ConnectionInfo) and command.failover_reconnect):
        return False
    # A bridge's connection id starts with "<its broker>-><the peer>", where a client's has "ID:<host>".
    broker, arrow, _ = command.connection_id.value.partition("->")
    if not (arrow and broker in command.client_id and command.client_id.endswith("outbound")):
        return False
    reason = "A bridge cannot be resumed by failover:, and must start afresh"
    channel.write(ConnectionFailure(Failure("java.io.IOException", reason)))
    channel.close(reason)
    return True
