"""How many bytes a link may have on their way.

Bytes that are written to a socket leave in the order written, so on a narrow link all that sockets and routers buffer
stands in front of the next message. This window keeps the backlog in the queues instead, where the streams can take
turns. It grows while bytes arrive with less than `QUEUEING_MS` more than the link's least delay, and shrinks otherwise.
"""

from typing import Final

from mypy_extensions import i64

QUEUEING_MS: Final = 200

FIRST_BYTES: Final = 256 << 10
MIN_BYTES: Final = 32 << 10
MAX_BYTES: Final = 64 << 20


class SendWindow:
    def __init__(self) -> None:
        self.limit_bytes: i64 = FIRST_BYTES
        self.sent_bytes: i64 = 0
        self._arrived_bytes: i64 = 0
        self._least_delay_ms: i64 = 1 << 62
        self._doubles = True
        """The link has not been full yet, so the window doubles with each round trip."""

    def is_open(self) -> bool:
        return self.sent_bytes - self._arrived_bytes < self.limit_bytes

    def has_arrived(self, through_bytes: i64) -> bool:
        """Whether all has arrived up to where `sent_bytes` was `through_bytes`."""
        return self._arrived_bytes >= through_bytes

    def note_arrival(self, through_bytes: i64, delay_ms: i64, round_trip_ms: i64) -> None:
        """Records that all has arrived up to where `sent_bytes` was `through_bytes`.

        `delay_ms` is how long the last of it took, give or take a constant such as the difference of two clocks.
        """
        size_bytes = through_bytes - self._arrived_bytes
        if size_bytes <= 0:
            return
        was_needed = self.sent_bytes - self._arrived_bytes >= self.limit_bytes // 2
        self._arrived_bytes = through_bytes
        # A delay that lasts at the smallest window is not this link's own doing: the path or a clock has changed.
        if delay_ms < self._least_delay_ms or self.limit_bytes == MIN_BYTES:
            self._least_delay_ms = delay_ms
        spare_ms = QUEUEING_MS - (delay_ms - self._least_delay_ms)
        self._doubles = self.limit_bytes == MIN_BYTES or (self._doubles and spare_ms > QUEUEING_MS // 2)
        if spare_ms > 0 and not was_needed:
            return
        # Half the step that would reach the aim in one round trip: more makes two full directions starve in turn.
        scale_ms = QUEUEING_MS if self._doubles else 2 * max(round_trip_ms, QUEUEING_MS)
        step_bytes = min(size_bytes, self.limit_bytes) * max(spare_ms, -scale_ms) // scale_ms
        self.limit_bytes = min(max(self.limit_bytes + step_bytes, MIN_BYTES), MAX_BYTES)
