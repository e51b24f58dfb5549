"""What one broker knows of one group."""

from mypy_extensions import i64

from waystation.core.queues.message_ref import MessageRef
from waystation.network.routing.bids import NOBODY, Bid


class Tenure:
    """A time in which this broker has had consumers with one selector, or an exclusive one, without a break."""

    def __init__(self) -> None:
        self.has_served = False
        """One of them has taken a message of a group."""
        self.ended_ms = 0


class Placement:
    def __init__(self, group: str) -> None:
        self.group = group
        self.broker = ""
        """Where its messages go. With none, nobody has bid, and the queue's own rules apply."""
        self.selector = ""
        """That of the exclusive consumer."""
        self.answer: i64 = 0
        """The `QueueOwners.moment` of the answer that named `broker`, or 0 if it has to be asked for."""
        self.answered_ms: i64 = 0
        self.answered_number: i64 = 0
        """The messages up to this number were here before the answer."""
        self.sent_ms: i64 = 0
        self.closed_ms: i64 = 0
        """When the last message passed, if that closed the group. One that follows at once takes the same way."""
        self.first_declined: i64 = 0
        """The lowest number of a message that a subscriber has passed over, since it was not the way to `broker`."""
        self.first_held: i64 = 0
        """The same for messages that wait for an answer."""
        self.conceded = NOBODY
        """A better bid than this broker's, whose query came before the news of its consumer."""
        self.conceded_until_ms: i64 = 0

        # While it is being asked about.
        self.selectors: tuple[str, ...] | None = None
        self.favourite = ""
        """The broker that its messages were going to, which gets it unless it has an owner."""
        self.offered = NOBODY
        """This broker's bid, as its query has told it to the others."""
        self.lapses = 0
        """How many of this broker's tenures had ended by then."""
        self.rival = NOBODY
        """The best bid of the brokers that have asked meanwhile."""
        self.attempts = 0

        # While this broker owns it.
        self.since_ms = 0
        self.tenure: Tenure | None = None
        """Kept after it has ended, to tell which messages the consumer has left."""
        self.closing: MessageRef | None = None
        """The last message that a consumer took, if that closes the group."""

    def concede(self, bid: Bid, until_ms: i64) -> None:
        """Counts the bid for as long as its broker may be unknown here, and so not be asked."""
        self.conceded, self.conceded_until_ms = bid, until_ms

    def decline(self, number: i64) -> None:
        self.first_declined = min(self.first_declined or number, number)

    def hold(self, number: i64) -> None:
        self.first_held = min(self.first_held or number, number)
