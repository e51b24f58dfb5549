"""Faults to plant in the broker, to show that the simulation can fail.

Each changes a few words of the source as it is imported, so the run is interpreted even beside a compiled build.
"""

import importlib.util
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import SourceFileLoader
from pathlib import Path

FAULTS = {
    "confirm-before-sync": ("network.native.receiver", "self._needs_sync = True", "pass"),
    "forget-the-mark": ("network.handover", "self.sequence = stored[0]", "self.sequence = 0"),
    "forget-refusals": ("network.handover", "self.refused.append(sequence)", "pass"),
    "transmit-before-the-pin": ("network.native.sender", "self._channel.hold(self._turn.store.open_batch)", "pass"),
    "never-travel-back": ("network.queue_stream", "elif self._may_start_afresh(message):", "elif False:"),
    "forget-durable-demand": ("network.bridge", "self.broker.storage.put(record, value)", "pass"),
    "release-unflagged": (
        "core.consumer",
        "entry.queue.count_redeliveries(entry, i64(entry.redeliveries) + 1)",
        "pass",
    ),
}


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, right: str, wrong: str) -> None:
        super().__init__(name, path)
        self._right, self._wrong = right, wrong

    def get_code(self, fullname: str):
        source = Path(self.path).read_text(encoding="utf-8")
        assert self._right in source, f"{self.path} no longer has {self._right!r}"
        return compile(source.replace(self._right, self._wrong), self.path, "exec")


class _Finder(MetaPathFinder):
    def __init__(self, fault: str) -> None:
        self._module, self._right, self._wrong = FAULTS[fault]

    def find_spec(self, fullname, path, target=None):
        if not fullname.startswith("waystation."):
            return None
        file = Path(path[0], fullname.rpartition(".")[2] + ".py")
        if not file.exists():
            return None
        faulty = fullname == f"waystation.{self._module}"
        loader = _Loader(fullname, str(file), self._right, self._wrong) if faulty else None
        return importlib.util.spec_from_file_location(fullname, file, loader=loader)


def plant(fault: str) -> None:
    """Before anything of Waystation's is imported."""
    assert not any(name.startswith("waystation") for name in sys.modules)
    sys.meta_path.insert(0, _Finder(fault))
