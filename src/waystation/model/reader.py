"""Bytes to structures. Every length is checked against the bytes that are left before anything is allocated."""

from collections.abc import Callable
from typing import Final

from librt.strings import read_i8, read_i16_be, read_i32_be, read_i64_be, read_u16_be
from mypy_extensions import i64

from waystation.model import ids
from waystation.model.destination import NOWHERE, QUEUE, TEMP_TOPIC, Destination
from waystation.model.errors import PeerError
from waystation.model.java_text import decode_text, encode_text
from waystation.model.structure import Coder, Name, S, Structure

MAX_DEPTH: Final = 12
"""How deep structures may nest. Compiled code has no recursion limit of its own."""

_REMEMBERED_NAMES: Final = 8192
_REMEMBERED_NAME_BYTES: Final = 512

_names: Final[dict[bytes, Name]] = {}
"""Names by their encoding: each message repeats several, and looking one up is cheaper than decoding it."""

_latest_names: Final[list[Name]] = [NOWHERE] * 256
"""By type code. The next name is usually the same, and comparing is cheaper than hashing."""


class Catalogue:
    """The structures that a reader accepts. The wire chooses among these and can name no other class."""

    def __init__(self, makers: dict[int, Callable[[], Structure]]) -> None:
        self.makers = makers
        self._by_code = [makers.get(code) for code in range(256)]

    def make(self, code: i64) -> Structure:
        maker = self._by_code[code]
        if maker is None:
            raise PeerError(f"unknown OpenWire type {code}")
        return maker()


class Reader(Coder):
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._data = b""
        self._at: i64 = 0
        self._end: i64 = 0
        self._depth: i64 = 0

    def start(self, data: bytes, start: i64, end: i64) -> None:
        self._data = data
        self._at = start
        self._end = end
        self._depth = 0

    def left(self) -> i64:
        return self._end - self._at

    def read(self, data: bytes, start: i64, end: i64) -> Structure:
        self.start(data, start, end)
        value = self.structure()
        self._data = b""
        return value

    def structure(self) -> Structure:
        code: i64 = self._data[self._advance(1)]
        if code == ids.MESSAGE_ID:
            value: Structure = ids.MessageId()
        elif QUEUE <= code <= TEMP_TOPIC or ids.LOCAL_TRANSACTION_ID <= code <= ids.BROKER_ID:
            return self._name(code)
        else:
            value = self.catalogue.make(code)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise PeerError(f"structures are nested more than {MAX_DEPTH} deep")
        value.walk(self)
        self._depth -= 1
        return value

    def raw(self, size: i64) -> bytes:
        start = self._advance(size)
        return self._data[start : self._at]

    def boolean(self, value: bool) -> bool:
        return self._data[self._advance(1)] != 0

    def int8(self, value: i64) -> i64:
        return i64(read_i8(self._data, self._advance(1)))

    def int16(self) -> i64:
        return i64(read_i16_be(self._data, self._advance(2)))

    def uint16(self) -> i64:
        return i64(read_u16_be(self._data, self._advance(2)))

    def int32(self, value: i64) -> i64:
        return i64(read_i32_be(self._data, self._advance(4)))

    def int64(self, value: i64) -> i64:
        return read_i64_be(self._data, self._advance(8))

    def text(self, value: str | None) -> str | None:
        return self.header() if self.boolean(False) else None

    def header(self) -> str:
        """A text with a two-byte length. Written Java's way it can double, and it must still fit then."""
        size = self.uint16()
        text = decode_text(self.raw(size))
        if size > ids.MAX_TEXT_BYTES // 2 and len(encode_text(text)) > ids.MAX_TEXT_BYTES:
            raise PeerError(f"a name or header takes more than {ids.MAX_TEXT_BYTES} bytes in Java's UTF-8")
        return text

    def blob(self, value: bytes | None) -> bytes | None:
        return self.raw(self.int32(0)) if self.boolean(False) else None

    def optional(self, value: S | None, kind: type[S]) -> S | None:
        if not self.boolean(False):
            return None
        found = self.structure()
        if not isinstance(found, kind):
            raise PeerError(f"expected a {kind.__name__}, found a {type(found).__name__}")
        return found

    def required(self, value: S, kind: type[S]) -> S:
        found = self.optional(value, kind)
        if found is None:
            raise PeerError(f"a {kind.__name__} is missing")
        return found

    def array(self, values: tuple[S, ...], kind: type[S], null_if_empty: bool = True) -> tuple[S, ...]:
        if not self.boolean(False):
            return tuple()  # noqa: C408  (compiled, `()` is built and boxed)
        members = [self.optional(None, kind) for _ in range(self.int16())]
        return tuple([member for member in members if member is not None])

    def _advance(self, size: i64) -> i64:
        start = self._at
        if size < 0 or size > self._end - start:
            self._overrun(size)
        self._at = start + size
        return start

    def _overrun(self, size: i64) -> None:
        """Apart, so that the compiler can inline `_advance`."""
        raise PeerError(f"a field of {size} bytes does not fit in the {self.left()} that are left")

    def _skip_text(self) -> None:
        if self.boolean(False):
            self._advance(self.uint16())

    def _name(self, code: i64) -> Name:
        start = self._at
        if code == ids.XA_TRANSACTION_ID:
            return ids.XaTransactionId(self.int32(0), self.blob(None) or b"", self.blob(None) or b"")
        if code == ids.LOCAL_TRANSACTION_ID:
            self._advance(10)
        self._skip_text()
        self._advance(16 if code in (ids.CONSUMER_ID, ids.PRODUCER_ID) else 8 if code == ids.SESSION_ID else 0)
        raw = self._data[start - 1 : self._at]
        latest = _latest_names[code]
        if latest.raw == raw:
            return latest
        name = _names.get(raw)
        if name is None:
            self._at = start
            name = self._decode_name(code)
            if len(_names) >= _REMEMBERED_NAMES:
                _names.clear()
            if len(raw) <= _REMEMBERED_NAME_BYTES:
                _names[raw] = name
        _latest_names[code] = name
        return name

    def _decode_name(self, code: i64) -> Name:
        if code == ids.LOCAL_TRANSACTION_ID:
            number = self.int64(0)
            if self.raw(2) != bytes((1, ids.CONNECTION_ID)):
                raise PeerError("a transaction id names no connection")
            return ids.LocalTransactionId(self.string(""), number)
        text = self.string("")
        if code <= TEMP_TOPIC:
            return Destination(code, text) if text.strip() else NOWHERE
        if code == ids.CONNECTION_ID:
            return ids.ConnectionId(text)
        if code == ids.BROKER_ID:
            return ids.BrokerId(text)
        if code == ids.SESSION_ID:
            return ids.SessionId(text, self.int64(0))
        if code == ids.CONSUMER_ID:
            return ids.ConsumerId(text, self.int64(0), self.int64(0))
        if code == ids.PRODUCER_ID:
            number = self.int64(0)
            return ids.ProducerId(text, self.int64(0), number)
        raise PeerError(f"unknown OpenWire type {code}")
