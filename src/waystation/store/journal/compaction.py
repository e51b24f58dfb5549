"""Copies the last live messages out of a segment, a few at a time, so that they do not hold the whole file."""

from typing import Final

from mypy_extensions import i64

from waystation.store.journal.contents import Bodies
from waystation.store.journal.frames import MOVE
from waystation.store.journal.index import Index
from waystation.store.journal.layout import OFFSET_BITS
from waystation.store.journal.log import Log

_STEP_ROWS: Final = 8192


class Compaction:
    def __init__(self, segment: int, index: Index, bodies: Bodies, log: Log) -> None:
        self.segment = segment
        self._index = index
        self._bodies = bodies
        self._log = log
        self._next_number = index.usage[segment].lowest_number
        self._last_number = index.usage[segment].highest_number

    def step(self, budget_bytes: i64) -> bool:
        """Writes at most one frame, so no batch may be open. Returns whether there is more to do."""
        index = self._index
        log = self._log
        frame = log.frame
        segment: i64 = self.segment
        number = index.seek(self._next_number)
        rows: i64 = 0
        try:
            while number <= self._last_number and rows < _STEP_ROWS and frame.total_bytes() < budget_bytes:
                if index.address() >> OFFSET_BITS == segment:
                    data = self._bodies.read(number, index.address(), index.size(), log.written)
                    offset = frame.store(MOVE, number, index.queue(), index.priority(), index.expiration(), data)
                    index.move(log.written + offset)
                number = index.next()
                rows += 1
        finally:
            if not frame.is_empty():
                log.append()
        self._next_number = number
        return number <= self._last_number and self.segment in index.usage
