"""What one copy of a durable subscription tells the other brokers of itself."""

from waystation.network.moves import fields


class Description:
    def __init__(self, broker: str, told: dict[str, object]) -> None:
        self.broker = broker
        self.told = told
        self.name = fields.text(told, "name")
        """Stands for the client id and the subscription's name."""
        self.stamp = fields.number(told, "stamp")
        self.used_ms = fields.number(told, "used_ms")
        """When a consumer last opened it."""
        self.served_ms = fields.number(told, "served_ms")
        """When it last began to serve a consumer that had come back to it, or passed its consumer to a new copy."""
        self.terms = fields.text(told, "terms")
        """Stands for the topic, the selector and `noLocal`. It is empty if the client has unsubscribed."""
        self.connections = fields.texts(told, "connections")
        """The `failover:` connections that have had it, the last one last."""
        self.lineage = fields.texts(told, "lineage")
        """Marks that all the copies of one subscription have in common, once one has moved."""
        self.wide = told.get("wide") is True
        """Its broker has `networkWideClientIds`."""
        self.open_ms = fields.number(told, "open_ms")
        """For how long its consumer has been open, or 0 if it has none."""
        self.connection = fields.text(told, "connection")
        """That consumer's connection."""
        self.relays = told.get("relays") is True
        """It has handed over all that was published before the move."""

    def is_related(self, other: "Description") -> bool:
        """Whether two copies of the same name are one subscription, and not those of two sites."""
        proofs = set(self.connections + self.lineage)
        return (self.wide and other.wide) or not proofs.isdisjoint(other.connections + other.lineage)

    def is_newer(self, other: "Description") -> bool:
        return (self.stamp, self.broker) > (other.stamp, other.broker)
