"""Which `policyEntry` applies to a destination."""

from typing import Final

from waystation.model.destination import Destination
from waystation.model.infos import ConsumerInfo
from waystation.model.settings.policy import PolicyEntry

_NO_POLICY: Final = PolicyEntry()

# The Java client's defaults. A policy replaces only these, since any other value is the application's choice.
QUEUE_PREFETCH: Final = 1000
BROWSER_PREFETCH: Final = 500
TOPIC_PREFETCH: Final = 32767
DURABLE_PREFETCH: Final = 100


class Policies:
    def __init__(self, entries: tuple[PolicyEntry, ...]) -> None:
        self._entries = entries
        self._patterns = [entry.destination for entry in entries]

    def find(self, destination: Destination) -> PolicyEntry:
        """As in ActiveMQ, the most specific entry applies alone: entries are not merged."""
        index = most_specific(self._patterns, destination)
        return _NO_POLICY if index < 0 else self._entries[index]


def most_specific(patterns: list[Destination | None], destination: Destination) -> int:
    """The index of the narrowest pattern that matches, or -1. None stands for a default entry."""
    parts = destination.parts()
    best, best_rank = -1, [-1]
    for index, pattern in enumerate(patterns):
        if pattern is None:
            ranks = [[0]]
        else:
            ranks = [specificity(each) for each in pattern.parts() if parts and each.matches(parts[0])]
        if ranks and max(ranks) >= best_rank:
            best, best_rank = index, max(ranks)
    return best


def specificity(pattern: Destination) -> list[int]:
    """Greater for the narrower of two patterns that both match a name."""
    return [*[1 if word == ">" else 3 if word == "*" else 4 for word in pattern.words], 2]


def prefetch_for(info: ConsumerInfo, policy: PolicyEntry) -> int:
    if info.browser:
        default, chosen = BROWSER_PREFETCH, policy.queue_browser_prefetch
    elif info.destination.is_queue:
        default, chosen = QUEUE_PREFETCH, policy.queue_prefetch
    elif info.subscription_name is not None:
        default, chosen = DURABLE_PREFETCH, policy.durable_topic_prefetch
    else:
        default, chosen = TOPIC_PREFETCH, policy.topic_prefetch
    return chosen if chosen is not None and info.prefetch == default else info.prefetch
