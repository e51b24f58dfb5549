"""Faults to plant in the broker, to show that each checker can fail.

A fault changes a few words of the source as it is imported. Compiled modules call each other directly, so with a
fault planted the whole broker is imported from its source, also where there is a compiled build.
"""

import importlib.util
import sys
from dataclasses import dataclass
from importlib.abc import MetaPathFinder
from importlib.machinery import SourceFileLoader
from pathlib import Path


@dataclass(frozen=True)
class Fault:
    right: str
    """Words that occur once in the broker's source."""
    wrong: str
    complaint: str
    """A regular expression for what a checker says of it."""
    features: str = "none"
    """The features that a run needs to show it."""

    @property
    def seeds(self) -> int:
        """Within how many seeds it shows. A fault of the links, the disk or a move has a narrow window."""
        rare = ("none", "long-absence", "full-disk", "frozen-masters", "groups,exclusive")
        return 400 if self.features.startswith(rare) else 25


_LOST = "never reached|never came again"
_REPEATED = "consumed twice|again without being flagged"

FAULTS = {
    "confirm-before-sync": Fault("self._needs_sync = True", "pass", _LOST),
    "forget-the-mark": Fault("self.sequence = stored[0]", "self.sequence = 0", _REPEATED),
    "forget-refusals": Fault("self.refused.append(self.sequence)", "pass", _LOST),
    "transmit-before-the-pin": Fault("self._channel.hold(batch)", "pass", _REPEATED),
    "never-travel-back": Fault("elif self._may_start_afresh(message):", "elif False:", f"{_LOST}|strands"),
    "forget-durable-demand": Fault("storage.put(record, value)", "storage", "never reached durable"),
    "release-unflagged": Fault("ref.queue.count_redeliveries(ref, i64(ref.redeliveries) + 1)", "pass", _REPEATED),
    "release-doubt-early": Fault(
        "self._doubt.set(doubt_ms)", "self._doubt.set(doubt_ms // 1000)", _REPEATED, "long-absence"
    ),
    "commit-in-part": Fault(
        "for origin, message, plan in sends:", "for origin, message, plan in sends[1:]:", _LOST, "transactions"
    ),
    "commit-without-acks": Fault(
        "transaction.acknowledge(self, refs, last)", "release_all(refs)", _REPEATED, "transactions"
    ),
    "forget-prepared-branches": Fault(
        "return [each.id for each in prepared if", "return [each.id for each in [] if", "forgotten the prepared", "xa"
    ),
    "skip-a-consumer-queue": Fault(
        "for queue, sources in feed.queues:",
        "for queue, sources in feed.queues[1:]:",
        "never reached Consumer",
        "virtual-topics",
    ),
    "feed-a-shared-subscription-on-each-broker": Fault(
        "return self._shares_subscriptions and self._link_filter.follows_demand(name)",
        "return False",
        _REPEATED,
        "shared-subscriptions",
    ),
    "forget-a-claim": Fault(
        "subscription = self._add(target)",
        "self._let_go(subscription := self._add(target))",
        "never reached shared",
        "shared-subscriptions",
    ),
    "take-a-moved-message-twice": Fault("if not self.audits:", "if True:", _REPEATED, "moving-subscribers"),
    "leave-a-backlog-behind": Fault(
        "encode_map(told), tuple(messages)",
        "encode_map(told), tuple(messages[-1:] * len(messages))",
        _LOST,
        "moving-subscribers",
    ),
    "divert-without-taking-away": Fault("chosen = exclusive or self.", "chosen = self.", "which must not", "addresses"),
    "give-to-every-queue-in-turn": Fault("if len(sharing) < 2 or", "if True or", _REPEATED, "addresses"),
    "never-give-up": Fault("if 0 < attempts.most <= count:", "if False:", "never came again", "delivery-limits"),
    "redeliver-early": Fault(
        "return min(delay_ms, attempts.longest_delay_ms)", "return 1", "before its redelivery-delay", "delivery-limits"
    ),
    "keep-a-replaced-value": Fault("self._queue.remove(older)", "pass", "was replaced", "last-values"),
    "search-no-backlog": Fault("yield from self._backlog(queue)", "pass", "was not found", "searches"),
    "leave-a-reader-asleep": Fault("reader.wake()", "pass", "never got the last values", "last-values"),
    "ignore-a-forward-selector": Fault(
        "if each.selector else None for each in composite",
        "if False else None for each in composite",
        "shipping, which must not",
        "composites",
    ),
    "drop-the-expired": Fault(
        ".dead_letter.process_expired:", ".dead_letter.process_expired and False:", _LOST, "expiry"
    ),
    "dispatch-the-expired": Fault(
        "if 0 < ref.expiration <= queue.clock.now_ms:", "if False:", "after it had expired", "expiry"
    ),
    "retry-to-all": Fault(
        "self._intake.apply_to(_RETRY, message, subscription)",
        "self._intake.offer(_RETRY, message)",
        _REPEATED,
        "retries",
    ),
    "schedule-early": Fault("else self.delay_ms or self.period_ms", "else self.delay_ms // 2", "ms early", "scheduler"),
    "begin-a-drained-job-again": Fault(
        "self.jobs.put_off(ref, int(ref.expiration), runs)", "pass", _REPEATED, "drains"
    ),
    "remember-a-drained-peer": Fault(
        'self._links.forget(link.peer, "the peer has been drained")', "pass", "still remembers", "drains"
    ),
    "keep-the-older-retained": Fault(
        "(self.version, self.checksum) > (other.version, other.checksum)", "False", "retain", "retained"
    ),
    "skip-the-write-check": Fault("if origin.steps.rights:", "if False:", "the access rules forbid", "access"),
    "keep-a-revoked-consumer": Fault("self.logins.review(settings.plugins)", "pass", "no right to read", "access"),
    "reload-old-composites": Fault(
        "self.virtual.configure(settings)",
        "self.virtual.configure(self.__dict__.setdefault('first', settings))",
        "must not get it",
        "reloads",
    ),
    "remove-a-queue-in-use": Fault(
        "if target.message_count() or target.producer_count", "if target.producer_count", _LOST, "idle-removal"
    ),
    "halt-on-a-full-disk": Fault(
        "self.waiting.add(self._file, self.written - size, pieces)",
        "raise self.fail('write', OSError(28, 'full')) from OSError(28, 'full')",
        "halted for a full disk",
        "full-disk,shared-bodies,virtual-topics,transactions,xa",
    ),
    "keep-a-base-for-ever": Fault(
        "if index.find(base) and index.is_kept() and not index.has_sharers():",
        "if False:",
        "still keeps .* in its store",
        "shared-bodies",
    ),
    "compact-a-body-wrongly": Fault(
        "index.expiration(), data, index.base())",
        "index.expiration(), data.replace(b'abc', b'cba'), index.base())",
        "with a changed body",
        "shared-bodies",
    ),
    "leave-one-off-a-shelf": Fault("if shelf.add(number):", "if number % 3 and shelf.add(number):", _LOST, "crowd"),
    "pack-a-page-short": Fault(
        "if members:\n            kept.append(pack_run(pages, members))",
        "if members:\n            kept.append(pack_run(pages, members[1:] or members))",
        _LOST,
        "little-memory",
    ),
    "forget-long-work": Fault("self._long_work.append(work)", "pass", "never|strands", "small-turns"),
    "read-without-fetching": Fault(
        "self.storage.store.is_ready(ref.number)", "True", "waits for a read", "distant-stores,little-memory"
    ),
    "depose-on-a-slow-disk": Fault("return self._silent_ms > 0", "return False", "was not frozen", "frozen-masters"),
    "never-depose": Fault(
        "return self._silent_ms >= self.limit_ms", "return False", "is not replaced", "frozen-masters"
    ),
    "confirm-when-deposed": Fault(
        "if not self._epoch.is_current():  # after the sync", "if False:  #", "deposed master", "frozen-masters"
    ),
    "forget-a-groups-owner": Fault(
        "return Bid(group, OWNS, place.since_ms, self._own_id, text)",
        "place.tenure = None",
        "a second consumer",
        "groups",
    ),
    "let-a-group-overtake": Fault(
        "awaited = self._awaited_by(step)", "awaited = 0", "was overtaken within", "groups,exclusive,narrow-links"
    ),
    "keep-an-exclusive-queue-at-home": Fault(
        "if other.beats(bid):", "if other.grade < NO_BID:", "a second consumer", "exclusive"
    ),
    "ignore-a-redirection": Fault("message.destination = wanted", "pass", f"{_LOST}|strands", "plugins"),
    "never-write-again": Fault(
        "self._blocked = blocked", "self._blocked |= blocked", f"{_LOST}|strands", "narrow-links,shared-bodies"
    ),
}


def places(fault: Fault) -> list[Path]:
    """The source files that have the fault's `right` words, once for each occurrence."""
    package = Path(importlib.util.find_spec("waystation").origin).parent
    return [file for file in package.rglob("*.py") for _ in range(file.read_text("utf-8").count(fault.right))]


class _FaultyLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, fault: Fault) -> None:
        super().__init__(name, path)
        self._fault = fault

    def get_code(self, fullname: str):
        source = Path(self.path).read_text("utf-8")
        return compile(source.replace(self._fault.right, self._fault.wrong), self.path, "exec")


class _SourceFinder(MetaPathFinder):
    def __init__(self, fault: Fault, place: Path) -> None:
        self._fault = fault
        self._place = place

    def find_spec(self, fullname, path, target=None):
        if not fullname.startswith(("waystation.", "simulator.")):
            return None
        file = Path(path[0], fullname.rpartition(".")[2] + ".py")
        if not file.exists():
            return None
        loader = _FaultyLoader(fullname, str(file), self._fault) if file == self._place else None
        return importlib.util.spec_from_file_location(fullname, file, loader=loader)


def plant(name: str) -> None:
    """Must be called before anything of Waystation's is imported."""
    assert not any(module.startswith("waystation") for module in sys.modules)
    fault = FAULTS[name]
    found = places(fault)
    if len(found) != 1:
        sys.exit(f"The fault {name} needs {fault.right!r} once in the source, and it is there {len(found)} times")
    sys.meta_path.insert(0, _SourceFinder(fault, found[0]))
