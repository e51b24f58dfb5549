"""Keeps two full brokers from waiting for each other for ever, when each holds only the other's groups.

It also lets an earlier message back into a queue that is full of later ones, which wait for it.
"""

from waystation.core.intake.plan import Plan
from waystation.core.queues.queue import Queue
from waystation.model.message import Message
from waystation.network.forwarding.owners.notes import noted
from waystation.network.forwarding.stream import DemandCredit


def may_pass_limit(message: Message, plan: Plan, credit: DemandCredit) -> bool:
    """Whether a full queue takes the message all the same, unless the disk cannot. Each stream may have one such."""
    has_owner = message.group_id is not None or noted(message) is not None
    if not has_owner or credit.waiting() or not isinstance(plan, Queue):
        return False
    storage = plan.storage
    is_storable = not plan.stored_copies(message) or storage.store.fits(storage.cost(message, 1))
    return is_storable and plan.no_space_reason(message) is not None
