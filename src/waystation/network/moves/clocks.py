"""What the rounds have shown of the other brokers' clocks.

A broker reads its clock after the question has set out. So a reading that is earlier than the question shows how far
that clock is behind, less the question's time on the way. No news of a copy travels faster than that.
"""

from waystation.network.diagnostics.queries import Answers
from waystation.network.moves import fields
from waystation.network.moves.flush import have_all_answered
from waystation.runtime.clock import Clock


class Clocks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._behind_ms: dict[str, int] = {}
        self._asked_ticks_ms: dict[str, int] = {}
        self._all_asked_ticks_ms: int | None = None

    def clear(self) -> None:
        self._behind_ms, self._asked_ticks_ms, self._all_asked_ticks_ms = {}, {}, None

    def note_round(self, answers: Answers, asked_ticks_ms: int) -> None:
        now_ms = int(self._clock.now_ms)
        asked_ms = now_ms - (int(self._clock.ticks_ms) - asked_ticks_ms)
        for broker, answer in answers.answers.items():
            self._asked_ticks_ms[broker] = asked_ticks_ms
            before_ms, read_ms = self._behind_ms.pop(broker, 0), fields.number(answer, "now_ms")
            if read_ms:
                has_been_set = before_ms > now_ms - read_ms
                self._behind_ms[broker] = max(asked_ms - read_ms, 0 if has_been_set else before_ms, 0)
        if have_all_answered(answers):
            self._all_asked_ticks_ms = asked_ticks_ms

    def give_up(self, brokers: list[str]) -> None:
        for broker in brokers:
            self._asked_ticks_ms[broker] = int(self._clock.ticks_ms)
            self._behind_ms.pop(broker, None)

    def awaited(self, brokers: list[str], since_ticks_ms: int) -> list[str]:
        """Those that have not answered since then, and still may. One that a whole network omits is an ActiveMQ."""
        if self._all_asked_ticks_ms is not None and self._all_asked_ticks_ms >= since_ticks_ms:
            return []
        return [each for each in brokers if not self._was_asked(each, since_ticks_ms)]

    def behind_ms(self, brokers: list[str], since_ticks_ms: int) -> int | None:
        """How far the slowest of their clocks is behind, or None unless each has told its time since then."""
        if all(each in self._behind_ms and self._was_asked(each, since_ticks_ms) for each in brokers):
            return max([self._behind_ms[each] for each in brokers])
        return None

    def _was_asked(self, broker: str, since_ticks_ms: int) -> bool:
        return broker in self._asked_ticks_ms and self._asked_ticks_ms[broker] >= since_ticks_ms
