"""Runs a target's cases in a child process, since compiled code can crash or hang where Python cannot step in."""

import logging
import math
import multiprocessing
import resource
import signal
import time
from collections.abc import Callable
from random import Random
from typing import Any

from fuzz import connections, journal, texts

MEMORY_CAP_BYTES = 1 << 30
CASE_CPU_S = 10

TARGETS: dict[str, Callable[[Random], None]] = {
    "openwire": connections.openwire,
    "stomp": connections.stomp,
    "amqp": connections.amqp,
    "mqtt": connections.mqtt,
    "selector": texts.selector,
    "uri": texts.uri,
    "configuration": texts.configuration,
    "journal": journal.recover,
}


def run_case(target: str, seed: int, case: int) -> None:
    TARGETS[target](Random(f"{seed}:{case}"))


def campaign(target: str, seed: int, seconds: float = math.inf, cases: float = math.inf) -> tuple[int, str]:
    """How many cases passed, and what went wrong with the next, if anything."""
    context = multiprocessing.get_context("spawn")
    passed = context.RawValue("q", 0)
    child = context.Process(target=_work, args=(target, seed, seconds, cases, passed), daemon=True)
    child.start()
    child.join()
    repeat = f"python -m fuzz {target} --seed {seed} --case {passed.value}"
    return passed.value, f"FAILED with status {child.exitcode}; to repeat it: {repeat}" if child.exitcode else ""


def _work(target: str, seed: int, seconds: float, cases: float, passed: Any) -> None:
    logging.disable(logging.CRITICAL)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    end = time.monotonic() + seconds
    while passed.value < cases and time.monotonic() < end:
        # SIGPROF ends the process. RLIMIT_CPU is absolute, on a clock that drifts from `process_time` under load.
        signal.setitimer(signal.ITIMER_PROF, CASE_CPU_S)
        run_case(target, seed, passed.value)
        passed.value += 1
