"""The timing of a STOMP, AMQP or MQTT connection: a deadline to log in, heart-beats out and a limit on silence in."""

from waystation.model.clock import Alarm
from waystation.model.turn import Outlet
from waystation.protocols.listener import LOGIN_DEADLINE_MS


class Pulse:
    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._logged_in = False
        self._silence_limit_ms = 0
        self._beat_ms = 0
        self._alarm = Alarm(outlet.turn.clock, self._check)
        self._alarm.set(LOGIN_DEADLINE_MS)

    def start(self, silence_limit_ms: int, beat_ms: int) -> None:
        """0 is never. A beat is a line feed, sent `beat_ms` after the last byte."""
        self._logged_in = True
        self._silence_limit_ms = silence_limit_ms
        self._beat_ms = beat_ms
        self._alarm.cancel()
        for period_ms in (silence_limit_ms, beat_ms):
            if period_ms:
                self._alarm.set(period_ms)

    def notices_silence(self) -> bool:
        return self._silence_limit_ms > 0

    def stop(self) -> None:
        self._alarm.cancel()

    def _check(self) -> None:
        outlet = self._outlet
        if not self._logged_in:
            outlet.close(f"it did not log in within {LOGIN_DEADLINE_MS} ms")
            return
        if self._silence_limit_ms:
            left_ms = self._silence_limit_ms - int(outlet.silent_ms())
            if left_ms <= 0:
                outlet.close(f"it was silent for {self._silence_limit_ms} ms")
                return
            self._alarm.set(left_ms)
        if self._beat_ms:
            left_ms = self._beat_ms - int(outlet.turn.clock.ticks_ms - outlet.last_write_ms)
            if left_ms <= 0:
                outlet.writer.raw(b"\n")
                outlet.touch()
            self._alarm.set(left_ms if left_ms > 0 else self._beat_ms)
