"""What the lock and the epoch need from an NFS mount."""

import re
from pathlib import Path, PurePosixPath
from typing import Final

_NO_LOCK: Final = "lets brokers on two hosts both take the lock, and so depose each other in turn"
_HARMFUL: Final = {
    "local_lock=all": _NO_LOCK,
    "local_lock=flock": _NO_LOCK,
    "nocto": "may hide the end of the journal from a standby that takes over",
    "soft": "turns a slow server into failed writes, which stop the broker",
}


def mount_warnings(directory: str) -> list[str]:
    try:
        mounts = Path("/proc/self/mounts").read_text(errors="surrogateescape")
    except OSError:
        return []  # only Linux has it
    return judge_mount(str(Path(directory).resolve()), mounts)


def judge_mount(directory: str, mounts: str) -> list[str]:
    """`mounts` is in the format of fstab. A later line may cover an earlier one."""
    kind, options = "", [""]
    for line in mounts.split("\n"):
        fields = line.split(" ")
        if len(fields) > 3:
            point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[1])
            if PurePosixPath(directory).is_relative_to(point):
                kind, options = fields[2], fields[3].split(",")
    if kind not in ("nfs", "nfs4"):
        return []
    faults = [f"with {option}, which {harm}" for option, harm in _HARMFUL.items() if option in options]
    if "lookupcache=none" not in options:
        faults.append("without lookupcache=none, so a deposed master may go on confirming messages, which are lost")
    return [f"{directory} is on NFS, mounted {fault}" for fault in faults]
