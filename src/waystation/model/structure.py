"""Structures whose fields are declared once, for both directions.

A structure's `walk` passes each field through a `Coder`, in wire order, and keeps what comes back. A reader ignores
the argument and returns what it read; a writer writes the argument and returns it. Compiled, that is one direct call
per field. A table read with `getattr` was the alternative, and would have needed a second, faster codec for messages.
"""

from typing import Final, TypeVar

from mypy_extensions import i64, mypyc_attr

from waystation.model.errors import PeerError

NEWEST_VERSION: Final = 12
"""The newest OpenWire version. Messages are stored in it."""

FIRST_MESSAGE_CODE: Final = 23
LAST_MESSAGE_CODE: Final = 29
"""In the tight encoding a nested message has one more bit, for a form that no peer sends (`isMarshallAware`)."""


@mypyc_attr(acyclic=True)
class Structure:
    """The base of all that OpenWire encodes.

    Subclasses that are made for each message are `acyclic` too, so the garbage collector does not track them.
    """

    def type_code(self) -> i64:
        """The byte that announces this kind of structure."""
        raise NotImplementedError

    def walk(self, coder: "Coder") -> None:
        raise NotImplementedError

    def encoded(self) -> bytes | None:
        """The loose encoding with its type code, if the structure keeps it and so needs no `walk`."""
        return None


@mypyc_attr(acyclic=True)
class Command(Structure):
    """A structure that can be a frame by itself."""

    command_id: i64 = 0
    response_required: bool = False

    def walk(self, coder: "Coder") -> None:
        self.command_id = coder.int32(self.command_id)
        self.response_required = coder.boolean(self.response_required)


class Name(Structure):
    """An immutable id or destination. Its loose encoding is also its identity, and its `walk` only writes."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.hash_code: i64 = hash(raw) >> 4
        """Kept, since `hash` makes a new object each time. The shift lets compiled code return it without one."""

    def type_code(self) -> i64:
        return self.raw[0]

    def encoded(self) -> bytes | None:
        return self.raw

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Name) and self.raw == other.raw)

    def __hash__(self) -> int:
        return self.hash_code

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return self.raw.hex()


class Failure:
    """An exception on the wire. Its class is only ever a string."""

    def __init__(self, java_class: str, text: str) -> None:
        self.java_class = java_class
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failure) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"{self.java_class}: {self.text}"


S = TypeVar("S", bound=Structure)
N = TypeVar("N", bound=Name)


class Coder:
    """One direction of OpenWire's encoding."""

    version: i64 = NEWEST_VERSION
    tight: bool = False
    """True for the tight encoding, in which a frame's booleans and the widths of its longs are bits at its start.

    Stores never use it.
    """

    def boolean(self, value: bool) -> bool:
        raise NotImplementedError

    def int8(self, value: i64) -> i64:
        raise NotImplementedError

    def int32(self, value: i64) -> i64:
        raise NotImplementedError

    def int64(self, value: i64) -> i64:
        raise NotImplementedError

    def text(self, value: str | None) -> str | None:
        raise NotImplementedError

    def blob(self, value: bytes | None) -> bytes | None:
        raise NotImplementedError

    def optional(self, value: S | None, kind: type[S]) -> S | None:
        raise NotImplementedError

    def required(self, value: S, kind: type[S]) -> S:
        raise NotImplementedError

    def array(self, values: tuple[S, ...], kind: type[S], null_if_empty: bool = True) -> tuple[S, ...]:
        raise NotImplementedError

    def cached(self, value: N | None, kind: type[N]) -> N | None:
        """An optional name, in one of the fields that go through the marshalling cache if there is one."""
        raise NotImplementedError

    def cached_id(self, value: N, kind: type[N]) -> N:
        """Like `cached`, for a name that is required."""
        found = self.cached(value, kind)
        if found is None:
            raise PeerError(f"a {kind.__name__} is missing")
        return found

    def string(self, value: str) -> str:
        """A text for which null and empty mean the same."""
        return self.text(value or None) or ""

    def failure(self, value: Failure | None) -> Failure | None:
        """Codes an exception as a class name and a text. Stack traces are switched off in the negotiation."""
        if not self.boolean(value is not None):
            return None
        java_class = self.string("" if value is None else value.java_class)
        return Failure(java_class, self.string("" if value is None else value.text[:10_000]))
