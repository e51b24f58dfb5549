"""A seeded disk in memory for the shipped journal, and the process that holds it.

    volume = Volume(seed)                  # a directory; it outlives processes, and a pair shares one
    master = SimulatedStoreLock(volume)    # one process
    store = master.take_over()             # a Store
    master.runner.settle()                 # the work of its threads: syncs (if slow) and background work
    master.tick()                          # every TICK_MS; a standby's tick follows the master
    master.stop()                          # or master.kill(), or volume.lose_power(), which kills every process
    store = SimulatedStoreLock(volume).take_over()

    backup = volume.snapshot()             # another Volume; open a store lock on it to restore

There is no lock: `take_over` while a master lives is the case of a frozen master, which gets a DeposedError.
"""

import errno
import os
import random
from collections import deque
from collections.abc import Callable

from mypy_extensions import i64

from waystation.model.errors import StoreError
from waystation.store.journal.disk import Disk, Done, File, Runner, Work, attempt
from waystation.store.journal.journal import Journal
from waystation.store.journal.standby import Standby

AMPLE_BYTES = 1 << 40
SECTOR_BYTES = 128
"""What a power loss keeps or drops as one. It is small, so that small frames tear."""


def _error(number: int, name: str = "") -> OSError:
    return OSError(number, os.strerror(number), name)


def _resize(data: bytearray, size: int) -> None:
    data[size:] = bytes(max(0, size - len(data)))


def _write(data: bytearray, offset: int, piece: bytes) -> None:
    if offset > len(data):
        _resize(data, offset)
    data[offset : offset + len(piece)] = piece


class Inode:
    def __init__(self, content: bytes | bytearray = b"") -> None:
        self.cached = bytearray(content)
        self.durable = bytearray(content)
        self.unsynced: list[tuple[int, bytes | None]] = []
        """Writes by offset. None is a change of size."""

    def sync(self) -> None:
        for offset, piece in self.unsynced:
            if piece is None:
                _resize(self.durable, offset)
            else:
                _write(self.durable, offset, piece)
        self.unsynced.clear()

    def after_power_loss(self, chance: random.Random) -> "Inode":
        content = bytearray(self.durable)
        kept_share = chance.choice((0.0, 0.5, 0.9, 1.0))
        for offset, piece in self.unsynced:
            if chance.random() >= kept_share:
                continue
            if piece is None:
                _resize(content, offset)
            elif chance.random() < kept_share:
                _write(content, offset, piece)
            else:
                for start in range(-(offset % SECTOR_BYTES), len(piece), SECTOR_BYTES):
                    if chance.random() < 0.7:
                        _write(content, offset + max(start, 0), piece[max(start, 0) : start + SECTOR_BYTES])
        return Inode(content)


class Volume:
    def __init__(self, seed: int | str = 0, capacity_bytes: int = AMPLE_BYTES) -> None:
        self.chance = random.Random(seed)
        self.capacity_bytes = capacity_bytes
        self.files: dict[str, Inode] = {}
        self.before_change: Callable[[str], None] | None = None
        """Is told of each change, by the name of its method, before it is made. An OSError from it fails the change."""
        self.store_locks: list[SimulatedStoreLock] = []
        self._durable_files: dict[str, Inode] = {}
        self._unsynced_names: list[tuple[str, str, Inode]] = []

    def used_bytes(self) -> int:
        return sum(len(inode.cached) for inode in self.files.values())

    def snapshot(self) -> "Volume":
        """A copy of the directory as a process sees it now."""
        return self._copy({name: Inode(inode.cached) for name, inode in self.files.items()})

    def after_power_loss(self) -> "Volume":
        """A copy with all that was synced, and any part of the rest: writes, sectors of writes, and changes of name."""
        files = self._durable_files.copy()
        kept_share = self.chance.choice((0.0, 0.5, 1.0))
        for old, new, inode in self._unsynced_names:
            if self.chance.random() < kept_share:
                files = {name: each for name, each in files.items() if each is not inode and name != old}
                if new:
                    files[new] = inode
        return self._copy({name: inode.after_power_loss(self.chance) for name, inode in files.items()})

    def lose_power(self) -> None:
        for store_lock in list(self.store_locks):
            store_lock.kill()
        self.files = self.after_power_loss().files
        # A file system gives a deleted file's room to others only once the deletion is durable.
        self.capacity_bytes = max(self.capacity_bytes, self.used_bytes())
        self.sync_names()

    def change(self, kind: str) -> None:
        if self.before_change is not None:
            self.before_change(kind)

    def relink(self, old: str, new: str, inode: Inode) -> None:
        """Renames a file. An empty `old` creates it, and an empty `new` unlinks it."""
        self.files.pop(old, None)
        if new:
            self.files[new] = inode
        self._unsynced_names.append((old, new, inode))

    def sync_names(self) -> None:
        self._durable_files = self.files.copy()
        self._unsynced_names.clear()

    def _copy(self, files: dict[str, Inode]) -> "Volume":
        copy = Volume(self.chance.getrandbits(64), self.capacity_bytes)
        copy.files = files
        copy.sync_names()
        return copy


class SimulatedFile(File):
    def __init__(self, volume: Volume, inode: Inode, writable: bool) -> None:
        self._volume = volume
        self._inode = inode
        self._writable = writable
        self._closed = False

    def read(self, offset: i64, size: i64) -> bytes:
        assert not self._closed
        return bytes(self._inode.cached[offset : offset + size])

    def write(self, offset: i64, pieces: list[bytes], size: i64) -> None:
        piece = b"".join(pieces)
        assert len(piece) == size
        self._prepare("write", offset + size)
        _write(self._inode.cached, offset, piece)
        self._inode.unsynced.append((offset, piece))

    def size(self) -> i64:
        return len(self._inode.cached)

    def resize(self, size: i64) -> None:
        self._prepare("resize", size)
        _resize(self._inode.cached, size)
        self._inode.unsynced.append((size, None))

    def sync(self) -> None:
        assert not self._closed
        try:
            self._volume.change("sync")
        except OSError:
            self._inode.unsynced.clear()  # as on Linux: the cache still shows them, and the next sync succeeds
            raise
        self._inode.sync()

    def evict(self, offset: i64) -> None:
        if not self._inode.unsynced:
            self._inode.cached[offset:] = self._inode.durable[offset:]

    def close(self) -> None:
        self._closed = True

    def _prepare(self, kind: str, end: int) -> None:
        assert self._writable
        assert not self._closed
        self._volume.change(kind)
        growth = end - len(self._inode.cached)
        capacity_bytes = self._volume.capacity_bytes
        if growth > 0 and capacity_bytes < AMPLE_BYTES and self._volume.used_bytes() + growth > capacity_bytes:
            raise _error(errno.ENOSPC)


class SimulatedDisk(Disk):
    def __init__(self, volume: Volume) -> None:
        self.path = "/simulated"
        self._volume = volume

    def names(self) -> list[str]:
        return list(self._volume.files)

    def exists(self, name: str) -> bool:
        return name in self._volume.files

    def open(self, name: str, writable: bool = False) -> File:
        return SimulatedFile(self._volume, self._find(name), writable)

    def read_uncached(self, name: str) -> bytes:
        return bytes(self._find(name).durable)

    def create(self, name: str) -> File:
        self._volume.change("create")
        if name in self._volume.files:
            raise _error(errno.EEXIST, name)
        self._volume.relink("", name, Inode())
        return self.open(name, True)

    def rename(self, old: str, new: str) -> None:
        self._volume.change("rename")
        self._volume.relink(old, new, self._find(old))

    def unlink(self, name: str) -> None:
        self._volume.change("unlink")
        if name in self._volume.files:
            self._volume.relink(name, "", self._find(name))

    def sync(self) -> None:
        self._volume.change("sync_names")
        self._volume.sync_names()

    def free_bytes(self) -> i64:
        return max(0, self._volume.capacity_bytes - self._volume.used_bytes())

    def _find(self, name: str) -> Inode:
        if name not in self._volume.files:
            raise _error(errno.ENOENT, name)
        return self._volume.files[name]


class RemoteDisk(SimulatedDisk):
    """A client of a network file system at its worst: a name that it has found stays in its cache for ever."""

    def __init__(self, volume: Volume) -> None:
        super().__init__(volume)
        self.remote = True
        self._found: set[str] = set()

    def exists(self, name: str) -> bool:
        if super().exists(name):
            self._found.add(name)
        return name in self._found

    def rename(self, old: str, new: str) -> None:
        super().rename(old, new)
        self._found = self._found - {old} | {new}

    def unlink(self, name: str) -> None:
        super().unlink(name)
        self._found.discard(name)


class SimulatedRunner(Runner):
    """The journal's two threads and its loop, as three lines of work that `step` interleaves by chance."""

    def __init__(self, chance: random.Random, wake: Callable[[], None] | None = None) -> None:
        self.slow_syncs = False
        """A sync waits for a `step`, as on a slow disk. It may be changed at any time."""
        self._chance = chance
        self._wake = wake
        self._syncs: deque[Work] = deque()
        self._background: deque[Work] = deque()
        self._loop: deque[Work] = deque()

    def sync(self, work: Work, done: Done) -> None:
        if self.slow_syncs:
            self._submit(self._syncs, work, done)
        else:
            done(attempt(work))

    def background(self, work: Work, done: Done) -> None:
        self._submit(self._background, work, done)

    def soon(self, callback: Work) -> None:
        self._add(self._loop, callback)

    def step(self) -> bool:
        """Does one piece of work, or returns False if there is none. Raises StoreError."""
        lines = [line for line in (self._syncs, self._background, self._loop) if line]
        if lines:
            (self._chance.choice(lines) if len(lines) > 1 else lines[0]).popleft()()
        return bool(lines)

    def settle(self) -> None:
        while self.step():
            pass

    def abandon(self) -> None:
        for line in (self._syncs, self._background, self._loop):
            line.clear()

    def _submit(self, line: deque[Work], work: Work, done: Done) -> None:
        def run() -> None:
            error = attempt(work)
            self.soon(lambda: done(error))

        self._add(line, run)

    def _add(self, line: deque[Work], work: Work) -> None:
        line.append(work)
        if self._wake is not None:
            self._wake()


class SimulatedStoreLock:
    """One process's hold on a volume, first as a standby and then as the master. The methods raise StoreError.

    `wake` is called whenever the runner gets work.
    """

    def __init__(
        self,
        volume: Volume,
        wake: Callable[[], None] | None = None,
        segment_bytes: int = 8192,
        limit_bytes: int = 0,
        wipe: bool = False,
        remote: bool = False,
    ) -> None:
        self.runner = SimulatedRunner(volume.chance, wake)
        self.journal: Journal | None = None
        self._volume = volume
        self._standby = Standby((RemoteDisk if remote else SimulatedDisk)(volume), segment_bytes, limit_bytes, wipe)
        volume.store_locks.append(self)

    def take_over(self) -> Journal:
        identity, entropy = (f"{self._volume.chance.getrandbits(128):032x}" for _ in range(2))
        self.journal = self._standby.take_over(self.runner, identity, entropy)
        return self.journal

    def tick(self) -> None:
        if self.journal is not None:
            self.journal.tick()
        else:
            while self._standby.follow():
                pass

    def stop(self) -> None:
        """A clean stop."""
        try:
            self.runner.settle()
            if self.journal is not None:
                self.journal.finish()
        except StoreError:
            pass  # as with a real disk: the next master recovers as after a crash
        self.kill()

    def kill(self) -> None:
        """Ends the process. What it wrote stays in the volume's cache, synced or not."""
        self.runner.abandon()
        self._standby.close()
        if self.journal is not None:
            self.journal.close()
        if self in self._volume.store_locks:
            self._volume.store_locks.remove(self)
