"""The temporary store: where non-persistent messages wait when memory is short."""

import logging
import os
from pathlib import Path

from mypy_extensions import i64

from waystation.model.errors import StoreError
from waystation.model.store import Spool

log = logging.getLogger(__name__)

_MIN_FILE_BYTES = 1 << 20
_MAX_FILE_BYTES = 64 << 20


class _File:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        import tempfile  # it brings in three compression libraries, and most brokers never spool

        self.file = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115 (closed when it has drained)
        self.size = 0
        self.live_bytes = 0
        self.places: dict[int, int] = {}
        """By message number: the offset in the upper bits, and the size in the lower 32."""

    def read(self, number: int) -> bytes:
        offset, size = divmod(self.places[number], 1 << 32)
        try:
            return os.pread(self.file.fileno(), size, offset)
        except OSError as error:
            raise StoreError(f"cannot read the temporary store: {error.strerror}") from error


class FileSpool(Spool):
    """Appends to nameless files, which a crash cannot leave behind. A `limit_bytes` of 0 means no limit."""

    def __init__(self, directory: Path, limit_bytes: int) -> None:
        self._directory = directory
        self._limit_bytes = limit_bytes
        self._open: _File | None = None
        self._homes: dict[int, _File] = {}
        self._unwritten: dict[int, bytes] = {}
        """What the disk had no room for. The spool is full for as long as it has any."""
        self.live_bytes = 0
        self.disk_bytes = 0

    def add(self, number: i64, data: bytes) -> None:
        self.live_bytes += len(data)
        self._write(number, data)
        self._update_full()

    def read(self, number: i64) -> bytes:
        home = self._homes.get(number)
        return self._unwritten[number] if home is None else home.read(number)

    def remove(self, number: i64) -> None:
        home = self._homes.pop(number, None)
        if home is None:
            self.live_bytes -= len(self._unwritten.pop(number, b""))
        else:
            size = home.places.pop(number) & 0xFFFFFFFF
            self.live_bytes -= size
            home.live_bytes -= size
            if not home.places or (home is not self._open and home.live_bytes <= min(home.size // 8, _MIN_FILE_BYTES)):
                self._retire(home)
        self._update_full()

    def close(self) -> None:
        for home in set(self._homes.values()):
            home.file.close()

    def _write(self, number: int, data: bytes) -> None:
        try:
            # Files grow with the backlog, so that a large one does not use up the process's descriptors.
            if self._open is None or self._open.size >= min(
                max(_MIN_FILE_BYTES, self.live_bytes // 8), _MAX_FILE_BYTES
            ):
                self._open = _File(self._directory)
            home = self._open
            written = 0
            while written < len(data):
                written += os.pwrite(home.file.fileno(), data[written:], home.size + written)
        except OSError as error:
            if not self._unwritten:
                log.warning("Cannot write to the temporary store in %s: %s", self._directory, error.strerror)
            self._unwritten[number] = data
            return
        home.places[number] = home.size << 32 | len(data)
        home.size += len(data)
        home.live_bytes += len(data)
        self.disk_bytes += len(data)
        self._homes[number] = home

    def _retire(self, home: _File) -> None:
        """Moves the last few messages on, so that they do not hold a whole file."""
        if home is self._open:
            self._open = None
        for number in home.places:
            del self._homes[number]
            self._write(number, home.read(number))
        self.disk_bytes -= home.size
        home.file.close()

    def _update_full(self) -> None:
        self.full = bool(self._unwritten) or 0 < self._limit_bytes <= self.live_bytes
