"""What a figure was measured on."""

import os
import platform
import re
from pathlib import Path

from bench.rig import Broker


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory_gib:.0f} GiB, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def build_of(broker: Broker) -> str:
    """As Waystation says at its start."""
    return "compiled" if "(compiled)" in broker.logged() else "interpreted"
