"""Destinations, and the names that stand for several: composites (`a,b`) and wildcards (`a.*`, `a.>`)."""

from typing import Final

from waystation.model.ids import name_prefix
from waystation.model.shared_names import SHARED_PREFIX, is_shared, topic_of
from waystation.model.structure import Coder, Name

QUEUE: Final = 100
TOPIC: Final = 101
TEMP_QUEUE: Final = 102
TEMP_TOPIC: Final = 103

ADVISORY_PREFIX: Final = "ActiveMQ.Advisory."

_SCHEMES: Final = {QUEUE: "queue", TOPIC: "topic", TEMP_QUEUE: "temp-queue", TEMP_TOPIC: "temp-topic"}
_KINDS: Final = {scheme: kind for kind, scheme in _SCHEMES.items()}
_REMEMBERED_PARTS: Final = 4
"""A composite keeps up to this many members once they are parsed. Every Java connection subscribes to one of two."""


class DestinationName(Name):
    def __init__(self, kind: int, name: str) -> None:
        super().__init__(name_prefix(kind, name))
        self.kind = kind
        self.name = name
        self.is_queue = kind in (QUEUE, TEMP_QUEUE)
        self.is_temporary = kind in (TEMP_QUEUE, TEMP_TOPIC)
        self.is_composite = "," in name
        self.is_advisory = kind == TOPIC and name.startswith(ADVISORY_PREFIX)
        self.words = [word.strip() for word in name.split(".")]
        self.is_wildcard = not self.is_composite and _has_wildcard(self.words)
        self._parts: list[DestinationName] | None = None
        self.shared_topic: DestinationName | None = None
        """For the queue of a shared subscription, the topic that feeds it. No wildcard covers such a queue."""
        if kind == QUEUE and name.startswith(SHARED_PREFIX) and is_shared(name):
            topic_name, is_temporary = topic_of(name)
            self.shared_topic = DestinationName(TEMP_TOPIC if is_temporary else TOPIC, topic_name)
            self.words, self.is_wildcard = [name], False

    def walk(self, coder: Coder) -> None:
        coder.text(self.name)

    def __str__(self) -> str:
        return f"{_SCHEMES[self.kind]}://{self.name}"

    def subject(self) -> "DestinationName":
        """The name by which rights, policies and the lists of a link apply: a shared subscription goes by its topic."""
        return self if self.shared_topic is None else self.shared_topic

    def parts(self) -> list["DestinationName"]:
        """The members of a composite, each once. Any other destination is its own only member."""
        if not self.is_composite:
            return [self]
        parts = self._parts
        if parts is None:
            names = [name.strip() for name in self.name.split(",")]
            parts = list(dict.fromkeys([parse_destination(name, self.kind) for name in names if name]))
            self._parts = parts if len(parts) <= _REMEMBERED_PARTS else None
        return parts.copy()

    def matches(self, other: "DestinationName") -> bool:
        """Whether this name or pattern covers all that `other` stands for. As in ActiveMQ, `a.>` covers `a` too."""
        if self.is_composite:
            return any(part.matches(other) for part in self.parts())
        if self.kind != other.kind:
            return False
        for index, word in enumerate(self.words):
            if word == ">":
                return True
            if index == len(other.words) or other.words[index] == ">" or word not in ("*", other.words[index]):
                return False
        return len(self.words) == len(other.words)

    def overlaps(self, other: "DestinationName") -> bool:
        """Whether some destination is covered by both of two names or patterns."""
        if self.kind != other.kind:
            return False
        for index in range(min(len(self.words), len(other.words)) + 1):
            mine = self.words[index] if index < len(self.words) else ""
            theirs = other.words[index] if index < len(other.words) else ""
            if ">" in (mine, theirs):
                return True
            if mine != theirs and "*" not in (mine, theirs):
                return False
        return len(self.words) == len(other.words)

    def owner(self) -> str:
        """The id of the connection that made a temporary destination, which is named `<connection>:<number>`."""
        return self.name.rpartition(":")[0]


def _has_wildcard(words: list[str]) -> bool:
    return any(word in ("*", ">") for word in words)


def queue(name: str) -> DestinationName:
    return DestinationName(QUEUE, name)


def topic(name: str) -> DestinationName:
    return DestinationName(TOPIC, name)


def parse_destination(text: str, default_kind: int = QUEUE) -> DestinationName:
    """Reads `topic://news` and its siblings; a bare name is of the default kind."""
    scheme, separator, name = text.partition("://")
    if separator and scheme in _KINDS:
        return DestinationName(_KINDS[scheme], name)
    return DestinationName(default_kind, text)


NOWHERE: Final = queue("")
