"""An index of destinations and patterns, so that matching does not grow with the number of names.

Names are filed in a tree of their words. A pattern such as `a.*.x` would still have to try every child of `a`, so each
level also lists its nodes by the words that follow them, and a search may start from its rarest word.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final, Generic, TypeVar

from mypy_extensions import i64

from waystation.model.destination import NOWHERE, QUEUE, DestinationName

T = TypeVar("T")

_END: Final = "."
"""Stands for the end of a name, since no word has a dot."""
_ROOTS: Final = ["queue", "topic", "temp-queue", "temp-topic"]
"""The first word of a path, by kind."""
_FEW: Final = 16
"""A search tries this many children of a `*` without looking for a cheaper way."""
_BATCH_VISITS: Final = 32


class _Node:
    def __init__(self, key: DestinationName, word: str, depth: i64) -> None:
        self.key = key
        """A name that leads through this node. It stands in for a link to the parent, which would be a cycle."""
        self.word = word
        self.depth = depth
        self.size: i64 = 0
        """How many values are filed here and below."""
        self.children: dict[str, _Node] = {}
        self.values: dict[object, None] = {}


class _Level:
    """The nodes of one depth, by each word that follows them. Most words follow one node, which takes no dict."""

    def __init__(self) -> None:
        self._only: dict[str, _Node] = {}
        self._several: dict[str, dict[_Node, None]] = {}

    def add(self, word: str, node: _Node) -> None:
        if word in self._several:
            self._several[word][node] = None
        elif word in self._only:
            self._several[word] = {self._only.pop(word): None, node: None}
        else:
            self._only[word] = node

    def remove(self, word: str, node: _Node) -> None:
        if self._only.pop(word, None) is None:
            del self._several[word][node]
            if not self._several[word]:
                del self._several[word]

    def count(self, word: str) -> int:
        return len(self._several[word]) if word in self._several else int(word in self._only)

    def nodes(self, word: str) -> list[_Node]:
        return list(self._several[word]) if word in self._several else [self._only[word]] if word in self._only else []


class DestinationSearch(Generic[T]):
    """A search that can be spread over time. A value that is added or removed meanwhile may or may not be found."""

    def __init__(self, root: _Node, levels: list[_Level], words: list[str]) -> None:
        self._words = words
        self._waiting = [root]
        """The nodes still to visit, the next one last."""
        self._unchecked: list[_Node] = []
        """Nodes that have the search's rarest word, and whose earlier words are still to be compared."""
        self._found: list[_Node] = []
        self.visits: i64 = 0
        if "*" in words:
            self._choose_start(levels)

    def is_over(self) -> bool:
        return not (self._waiting or self._unchecked or self._found)

    def take(self, visits: i64) -> list[T]:
        """Goes on for this many nodes. A value that is filed under several of the names is found for each."""
        return [value for node in self.take_nodes(visits) for value in node.values]  # type: ignore[misc]

    def take_nodes(self, visits: i64) -> list[_Node]:
        last = self.visits + visits
        while self.visits < last and (self._waiting or self._unchecked):
            if self._waiting:
                self._visit(self._waiting.pop())
                continue
            self.visits += 1
            node = self._unchecked.pop()
            if self._leads_to(node):
                self._waiting.append(node)
        found, self._found = self._found, []
        return found

    def _visit(self, node: _Node) -> None:
        self.visits += 1
        words, children = self._words, node.children
        word = words[node.depth] if node.depth < len(words) else words[-1]
        if node.values and (word in (">", _END) or node.word == ">"):
            self._found.append(node)
        if not children:
            return
        if word in (">", "*"):
            below = list(children.values())
            below.reverse()
            self._waiting.extend(below)
            return
        if word != _END:
            self._await(children.get(word))
            self._await(children.get("*"))
        self._await(children.get(">"))

    def _await(self, node: _Node | None) -> None:
        if node is not None:
            self._waiting.append(node)

    def _choose_start(self, levels: list[_Level]) -> None:
        """Goes down the tree as far as the first wide `*`, and leaps from there if a later word is rare."""
        words = self._words
        for depth, word in enumerate(words):
            if word in (">", _END):
                return
            if word == "*" and sum([len(node.children) for node in self._waiting]) > _FEW:
                self._leap(levels, depth)
                return
            level, self._waiting = self._waiting, []
            for node in level:
                self._visit(node)

    def _leap(self, levels: list[_Level], start: int) -> None:
        words, best, least = self._words, start, sum([int(node.size) for node in self._waiting])
        for depth in range(start + 1, min(len(words), len(levels))):
            if words[depth] not in ("*", ">"):
                count = levels[depth].count(words[depth]) + levels[depth].count("*")
                if count < least:
                    best, least = depth, count
        if best == start:
            return
        self._waiting = [node for node in self._waiting if node.word == ">"]
        nodes = dict.fromkeys(levels[best].nodes(words[best]) + levels[best].nodes("*"))
        for depth in range(start, best + 1):  # a pattern that ends in `>` needs none of the later words
            nodes.update({node.children[">"]: None for node in levels[depth].nodes(">") if node not in nodes})
        self._unchecked = list(nodes)
        self._unchecked.reverse()

    def _leads_to(self, node: _Node) -> bool:
        for index, theirs in enumerate(_path(node.key)[: node.depth]):
            word = self._words[index]
            if word != theirs and word != "*" and theirs not in ("*", ">"):
                return False
        return True


class DestinationMap(Generic[T]):
    """Values filed under names or patterns. A name may hold many values, which must be hashable."""

    def __init__(self) -> None:
        self._root = _Node(NOWHERE, "", 0)
        self._levels = [_Level()]

    def __bool__(self) -> bool:
        return bool(self._root.children)

    def add(self, key: DestinationName, value: T) -> None:
        trail = [self._root]
        for word in _path(key):
            node = trail[-1]
            if word not in node.children:
                node.children[word] = _Node(key, word, node.depth + 1)
                self._levels[node.depth].add(word, node)
            trail.append(node.children[word])
            if len(trail) > len(self._levels):
                self._levels.append(_Level())
        last = trail[-1]
        if not last.values:
            self._levels[last.depth].add(_END, last)
        if value not in last.values:
            last.values[value] = None
            for node in trail:
                node.size += 1

    def remove(self, key: DestinationName, value: T) -> None:
        """Removes the value if it is there.

        Two spellings, such as `a.>` and `a.>.b`, share a place, so it may already be gone.
        """
        trail = self._trail(key)
        if not trail or value not in trail[-1].values:
            return
        last = trail[-1]
        del last.values[value]
        if not last.values:
            self._levels[last.depth].remove(_END, last)
        for node in trail:
            node.size -= 1
            if node.depth and not node.size:
                parent = trail[node.depth - 1]
                del parent.children[node.word]
                self._levels[parent.depth].remove(node.word, parent)

    def filed_under(self, key: DestinationName) -> list[T]:
        """The values of this very name or pattern."""
        trail = self._trail(key)
        return list(trail[-1].values) if trail else []  # type: ignore[arg-type]

    def overlapping(self, key: DestinationName) -> list[T]:
        """The values whose name or pattern has a destination in common with `key`."""
        found: dict[object, None] = {}
        for node in self._all_nodes(key):
            found.update(node.values)
        return list(found)  # type: ignore[arg-type]

    def in_batches(self, key: DestinationName) -> Iterator[list[T]]:
        """Like `overlapping` for each member of `key`, a few names at a time. A value may come more than once."""
        for part in key.parts():
            search = self.search(part)
            while not search.is_over():
                yield search.take(_BATCH_VISITS)

    def count(self, key: DestinationName) -> int:
        """The length of `overlapping`, without going through the values of the name that has the most."""
        nodes = self._all_nodes(key)
        most: dict[object, None] = {}
        for node in nodes:
            if len(node.values) > len(most):
                most = node.values
        others = {value for node in nodes if node.values is not most for value in node.values if value not in most}
        return len(most) + len(others)

    def search(self, key: DestinationName) -> DestinationSearch[T]:
        words = _path(key)
        return DestinationSearch(self._root, self._levels, words if words[-1] == ">" else [*words, _END])

    def _all_nodes(self, key: DestinationName) -> list[_Node]:
        return self.search(key).take_nodes(1 << 62) if self._root.size else []

    def _trail(self, key: DestinationName) -> list[_Node]:
        """The nodes from the root to the key's own, or none if it has none."""
        trail = [self._root]
        for word in _path(key):
            child = trail[-1].children.get(word)
            if child is None:
                return []
            trail.append(child)
        return trail


def _path(key: DestinationName) -> list[str]:
    path = [_ROOTS[key.kind - QUEUE] if key.shared_topic is None else "shared"]
    for word in key.words:
        path.append(word)
        if word == ">":
            break
    return path
