"""What a broker still keeps when all its queues are empty. Only retained messages may be left."""

from collections.abc import Iterator

from mypy_extensions import i64

from simulator.disk import AMPLE_BYTES, SimulatedStoreLock
from simulator.node import Node
from waystation.model.errors import StoreError
from waystation.model.store import Store, StoredBacklog


class _Bodies(StoredBacklog):
    """Collects the numbers of the messages in some queues, and of their bases."""

    def __init__(self, queues: set[int]) -> None:
        self.numbers: set[int] = set()
        self._queues = queues

    def restore(self, number: i64, queue: i64, priority: i64, expiration: i64, size: i64) -> None:
        if queue in self._queues:
            self.numbers.add(number)

    def restore_sharer(
        self, number: i64, queue: i64, priority: i64, expiration: i64, size: i64, base: i64, base_size: i64
    ) -> None:
        if queue in self._queues:
            self.numbers |= {number, base}


def leftovers(node: Node) -> Iterator[str]:
    broker, store = node.process.broker, node.process.store
    retaining = {number for number, queue in broker.queues.stored.items() if queue.record.role == "retained"}
    retained = [broker.queues.stored[number] for number in retaining]
    kept = {
        "messages in its store": _unowned(store, retaining),
        "messages in its store after a restart": _unowned_after_restart(node, retaining),
        "bytes in its spool": node.process.spool.live_bytes,
        "bytes of reserved room": store.reserved_bytes,
    }
    if not any(queue.size for queue in retained):
        kept["pages of an index"] = node.process.spool.pages.count()
        kept["shared bodies"] = broker.storage.bases.count
        kept["bytes of memory"] = broker.storage.memory_bytes
    return (f"{node.name} still keeps {count} {what}" for what, count in kept.items() if count)


def _unowned(store: Store, queues: set[int]) -> int:
    """How many messages can be read that are none of these queues'. That includes a base that lost its last sharer."""
    owned = _Bodies(queues)
    store.replay(owned)
    return sum(_can_read(store, number) for number in range(1, store.last_number + 1) if number not in owned.numbers)


def _unowned_after_restart(node: Node, queues: set[int]) -> int:
    assert node.volume is not None
    volume = node.volume.snapshot()
    volume.capacity_bytes = AMPLE_BYTES
    store_lock = SimulatedStoreLock(volume)
    count = _unowned(store_lock.take_over(), queues)
    store_lock.kill()
    return count


def _can_read(store: Store, number: int) -> bool:
    try:
        store.read(number)
    except StoreError:
        return False
    return True
