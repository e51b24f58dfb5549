"""Keeps two full brokers from waiting for each other for ever, when each holds only the other's groups.

It also lets an earlier message back into a queue that is full of later ones, which wait for it.
"""

from typing import Final

from waystation.core.intake.plan import Plan
from waystation.core.queues.queue import Queue
from waystation.model.message import Message
from waystation.network.forwarding.owners.network_ownership import NetworkOwnership
from waystation.network.forwarding.owners.notes import noted
from waystation.network.forwarding.stream import DemandCredit, Stream

MAX_PAST_LIMIT: Final = 16
_MORE_AFTER_MS: Final = 2000


def may_pass_limit(message: Message, plan: Plan, credit: DemandCredit, ownership: NetworkOwnership) -> bool:
    """Whether a full queue takes the message all the same, unless the disk cannot."""
    if (message.group_id is None and noted(message) is None) or not isinstance(plan, Queue):
        return False
    if credit.waiting() >= (MAX_PAST_LIMIT if ownership.awaits_earlier(plan) else _allowance(plan)):
        return False
    storage = plan.storage
    is_storable = not plan.stored_copies(message) or storage.store.fits(storage.cost(message, 1))
    return is_storable and plan.no_space_reason(message) is not None


def _allowance(queue: Queue) -> int:
    """How many messages of one stream may wait in a full queue: one, and slowly more while its own are refused.

    The one may have to go on to a peer, which is full and has taken its one from here.
    """
    refused_ms = 0
    for subscription in queue.subscriptions:
        stream = subscription.subscriber
        if isinstance(stream, Stream) and stream.throttle.refusal:
            refused_ms = max(refused_ms, int(queue.clock.ticks_ms - stream.throttle.refused_since_ms))
    return min(1 + refused_ms // _MORE_AFTER_MS, MAX_PAST_LIMIT)
