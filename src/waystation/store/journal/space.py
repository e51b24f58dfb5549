"""How much room there is, and a reserve that keeps consuming and compaction going on a full disk."""

import errno
import logging
from typing import Final

from mypy_extensions import i64

from waystation.model.settings.policy import SystemUsage
from waystation.store.journal.disk import Disk, File
from waystation.store.journal.layout import RESERVE_NAME

log: Final = logging.getLogger(__name__)

_MIN_SEGMENT_BYTES: Final = 4096
_MAX_SEGMENT_BYTES: Final = 1 << 30
_GRAIN_BYTES: Final = 4096
_MAX_MARGIN_BYTES: Final = 1 << 30
"""An eighth of the room, up to this, stays free: the batch that crosses the limit may be a large transaction."""


def is_out_of_room(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class Space:
    def __init__(self, disk: Disk, segment_bytes: i64, limit_bytes: i64) -> None:
        self._disk = disk
        self._wanted_segment_bytes: i64 = min(segment_bytes, _MAX_SEGMENT_BYTES)
        self._wanted_limit_bytes = limit_bytes
        self.segment_bytes = self._wanted_segment_bytes
        """Less than was asked for under a small limit, which must hold several segments."""
        self.limit_bytes: i64 = 0
        """The lower of what was asked for and what the disk has room for."""
        self.short = False
        """The disk itself is full."""
        self.spare_bytes: i64 = 0
        """What is free, less what the reserve lacks."""
        self.headroom_bytes: i64 = 0
        """What compaction may write."""
        self._reserve_bytes: i64 = 0
        self._wanted_reserve_bytes: i64 = 0
        self._refused = False
        if disk.exists(RESERVE_NAME):
            self._resize_reserve(-1)

    def measure(self, file_bytes: i64, checkpoint_bytes: i64) -> None:
        """`file_bytes` is the size of all segments."""
        free = self._disk.free_bytes()
        room = file_bytes + free + self._reserve_bytes
        allowed = min(room, self._wanted_limit_bytes) if self._wanted_limit_bytes else room
        segment_bytes = self._wanted_segment_bytes
        while segment_bytes * 8 > allowed and segment_bytes >= 2 * _MIN_SEGMENT_BYTES:
            segment_bytes >>= 1
        self.segment_bytes = segment_bytes
        # Enough to compact a half-empty segment, write a checkpoint, and remove each message in a frame of its own.
        self._wanted_reserve_bytes = segment_bytes // 2 + 3 * checkpoint_bytes + 2 * _GRAIN_BYTES
        margin = max(2 * segment_bytes, min(room // 8, _MAX_MARGIN_BYTES))
        self.limit_bytes = max(0, min(allowed, room - self._wanted_reserve_bytes - margin))
        self.headroom_bytes = free + self._reserve_bytes // 2
        unreserved = free - max(0, self._wanted_reserve_bytes - self._reserve_bytes)
        self._set_short(self._refused or unreserved < _GRAIN_BYTES)
        self.spare_bytes = 0 if self.short else unreserved

    def warn_if_lowered(self) -> None:
        """Nobody chose the stock limit, so lowering that is only worth a note."""
        if self.limit_bytes < self._wanted_limit_bytes:
            log.log(
                logging.INFO if self._wanted_limit_bytes == SystemUsage.store_limit_bytes else logging.WARNING,
                "The store limit of %d MiB is lowered to %d MiB, which is what the disk of %s has room for",
                self._wanted_limit_bytes >> 20,
                self.limit_bytes >> 20,
                self._disk.path,
            )

    def forget_refusal(self) -> None:
        """A quota does not show in the free space, so the only way to learn that it has eased is to try again."""
        self._refused = False

    def reserve_is_off(self) -> bool:
        wanted = self._wanted_reserve_bytes
        return self._reserve_bytes > 2 * wanted or (self._reserve_bytes < wanted and not self.short)

    def restore_reserve(self) -> None:
        """Blocks."""
        self._resize_reserve(self._wanted_reserve_bytes + self._wanted_reserve_bytes // 8)

    def note_refusal(self) -> None:
        self._refused = True
        self._set_short(True)

    def make_room(self, error: OSError, size: i64) -> bool:
        """Gives up some of the reserve if that is the cure for this error, and there is any left."""
        if not is_out_of_room(error):
            return False
        self.note_refusal()
        return self.draw_on_reserve(size)

    def draw_on_reserve(self, size: i64) -> bool:
        if not self._disk.exists(RESERVE_NAME):
            return False
        self._resize_reserve(-1)
        if not self._reserve_bytes:
            return False
        self._resize_reserve(max(0, self._reserve_bytes - size - _GRAIN_BYTES))
        return True

    def write(self, file: File, offset: i64, pieces: list[bytes], size: i64) -> None:
        """Appends. What does not fit leaves nothing behind, and spares the reserve, or no master could start."""
        while True:
            try:
                file.write(offset, pieces, size)
                return
            except OSError as error:
                if not is_out_of_room(error):
                    raise
                missing = offset + size - file.size() - self._disk.free_bytes()
                too_large = missing > max(self._reserve_bytes // 2, _GRAIN_BYTES)
                if too_large or not self.make_room(error, missing if missing > 0 else size):
                    file.resize(offset)
                    raise

    def create(self, name: str) -> File:
        while True:
            try:
                return self._disk.create(name)
            except OSError as error:
                if not self.make_room(error, 0):
                    raise

    def _resize_reserve(self, size: i64) -> None:
        """With a negative size, only looks."""
        disk = self._disk
        file = disk.open(RESERVE_NAME, True) if disk.exists(RESERVE_NAME) else disk.create(RESERVE_NAME)
        try:
            if size >= 0:
                file.resize(size)
            self._reserve_bytes = file.size()
        finally:
            file.close()

    def _set_short(self, short: bool) -> None:
        if short and not self.short:
            log.warning("The disk of %s is full: no more messages are taken, and consuming goes on", self._disk.path)
        elif self.short and not short:
            log.info("The disk of %s has room again", self._disk.path)
        self.short = short
