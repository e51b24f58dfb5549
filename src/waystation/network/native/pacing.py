"""Lets a busy link's stored messages travel in groups, so that the far end syncs once for several.

A producer that waits for each confirmation gives this broker one message per sync. Passed on singly, each would cost
the far end a sync and a turn of its own. So a transfer that finds an earlier turn's still unconfirmed waits a moment
for company. A message on a quiet link never waits, and nor does one that something else is waiting for.
"""

from typing import Final

from mypy_extensions import i64

from waystation.model.clock import Alarm
from waystation.model.message import Message
from waystation.model.turn import Outlet
from waystation.network.stream import Stream

LINGER_MS: Final = 2


class Pacing:
    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._end = Alarm(outlet.turn.clock, outlet.uncork)

    def note_transfer(self, stream: Stream, message: Message, pin: i64, behind_another: bool) -> None:
        in_conversation = message.reply_to is not None or message.correlation_id is not None
        if not pin or in_conversation or not stream.is_half_empty():
            self._outlet.uncork()
        elif behind_another:
            self._outlet.cork()
            self._end.set(LINGER_MS)
