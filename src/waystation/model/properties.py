"""Typed maps, as ActiveMQ's MarshallingSupport writes message properties and the bodies of map messages."""

import struct
from collections.abc import Mapping
from typing import Final

from librt.strings import BytesWriter, write_i32_be, write_u16_be
from mypy_extensions import i32, u8, u16

from waystation.model.errors import PeerError, RefusedError
from waystation.model.ids import encode_header
from waystation.model.java_text import decode_text, encode_text, exact_bytes
from waystation.model.reader import Catalogue, Reader

NULL: Final = 0
BOOLEAN: Final = 1
BYTE: Final = 2
CHAR: Final = 3
SHORT: Final = 4
INTEGER: Final = 5
LONG: Final = 6
DOUBLE: Final = 7
FLOAT: Final = 8
STRING: Final = 9
BYTES: Final = 10
MAP: Final = 11
LIST: Final = 12
BIG_STRING: Final = 13

MAX_NESTING: Final = 32

IDEMPOTENCY_KEY: Final = "waystationIdempotencyKey"
USED_IDEMPOTENCY_KEY: Final = "idempotencyKey"
"""A producer sets the first of these properties, and the broker renames it to the second."""

_NUMBERS: Final = {BYTE: ">Bb", SHORT: ">Bh", INTEGER: ">Bi", LONG: ">Bq", DOUBLE: ">Bd", FLOAT: ">Bf"}
_NO_STRUCTURES: Final = Catalogue({})


class Typed:
    """A value whose Java type Python would not tell: `Typed(LONG, 7)`, `Typed(CHAR, "é")`."""

    def __init__(self, kind: int, value: int | float | str) -> None:
        self.kind = kind
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Typed) and (self.kind, self.value) == (other.kind, other.value)

    def __hash__(self) -> int:
        return hash((self.kind, self.value))

    def __repr__(self) -> str:
        return f"Typed({self.kind}, {self.value!r})"


def decode_map(raw: bytes | None, typed: bool = False) -> dict[str, object]:
    """Decodes a map.

    With `typed`, bytes, chars, shorts, longs and floats come as `Typed`, so that encoding keeps their Java types.
    """
    return _read_map(_reader(raw), typed, 0) if raw else {}


def decode_values(raw: bytes, typed: bool = False) -> list[object]:
    """The body of a stream message: values up to the end."""
    reader = _reader(raw)
    values: list[object] = []
    while reader.left():
        values.append(_read_value(reader, typed, 0))
    return values


def encode_map(values: Mapping[str, object]) -> bytes:
    """Encodes a map. A plain int is an Integer where it fits and else a Long; a plain float is a Double."""
    out = BytesWriter()
    _write_map(out, values, 0)
    return out.getvalue()


def split_map(raw: bytes | None) -> dict[bytes, bytes]:
    """A map's names and values, each still encoded."""
    entries: dict[bytes, bytes] = {}
    if raw:
        reader = _reader(raw)
        for _ in range(reader.int32(0)):
            name = reader.raw(reader.uint16())
            start = len(raw) - reader.left()
            _read_value(reader, False, 0)
            entries[name] = raw[start : len(raw) - reader.left()]
    return entries


def join_map(entries: dict[bytes, bytes]) -> bytes:
    """The reverse of `split_map`."""
    out = BytesWriter()
    write_i32_be(out, i32(len(entries)))
    for name, value in entries.items():
        _write_short(out, name)
        out.write(value)
    return out.getvalue()


def encode_values(values: list[object]) -> bytes:
    out = BytesWriter()
    for value in values:
        _write_value(out, value, 0)
    return out.getvalue()


def _reader(raw: bytes) -> Reader:
    reader = Reader(_NO_STRUCTURES)
    reader.start(raw, 0, len(raw))
    return reader


def _read_map(reader: Reader, typed: bool, depth: int) -> dict[str, object]:
    values: dict[str, object] = {}
    for _ in range(reader.int32(0)):
        key = reader.header()
        values[key] = _read_value(reader, typed, depth)
    return values


def _read_value(reader: Reader, typed: bool, depth: int) -> object:
    kind = int(reader.int8(0))
    if kind == STRING:
        return decode_text(reader.raw(reader.uint16()))
    if kind == INTEGER:
        return reader.int32(0)
    if kind == BOOLEAN:
        return reader.boolean(False)
    if kind == NULL:
        return None
    if kind == BIG_STRING:
        size = reader.int32(0)
        return None if size < 0 else decode_text(reader.raw(size))
    if kind == BYTES:
        return reader.raw(reader.int32(0))
    if kind in (MAP, LIST):
        if depth >= MAX_NESTING:
            raise PeerError(f"a property is nested more than {MAX_NESTING} deep")
        if kind == MAP:
            return _read_map(reader, typed, depth + 1)
        return [_read_value(reader, typed, depth + 1) for _ in range(reader.int32(0))]
    value = _read_scalar(reader, kind)
    return Typed(kind, value) if typed and kind != DOUBLE else value


def _read_scalar(reader: Reader, kind: int) -> int | float | str:
    if kind == LONG:
        return reader.int64(0)
    if kind == SHORT:
        return reader.int16()
    if kind == BYTE:
        return reader.int8(0)
    if kind == CHAR:
        return chr(reader.uint16())
    if kind == DOUBLE:
        return float(struct.unpack(">d", reader.raw(8))[0])
    if kind == FLOAT:
        return float(struct.unpack(">f", reader.raw(4))[0])
    raise PeerError(f"unknown property type {kind}")


def _write_map(out: BytesWriter, values: Mapping[str, object], depth: int) -> None:
    write_i32_be(out, i32(len(values)))
    for key, value in values.items():
        _write_short(out, encode_header(key))
        if depth == 0 and isinstance(value, str):
            # Java reads these as plain UTF-8 (MarshallingSupport's UTF8Buffer), and only nested ones as modified.
            _write_string(out, exact_bytes(value))
        else:
            _write_value(out, value, depth)


def _write_short(out: BytesWriter, raw: bytes) -> None:
    write_u16_be(out, u16(len(raw)))
    out.write(raw)


def _write_int(out: BytesWriter, kind: u8, number: int) -> None:
    out.append(kind)
    write_i32_be(out, i32(number))


def _write_string(out: BytesWriter, raw: bytes) -> None:
    if len(raw) < 0x2000:  # where ActiveMQ switches, and other clients' signed lengths stay safe
        out.append(u8(STRING))
        _write_short(out, raw)
    else:
        _write_int(out, BIG_STRING, len(raw))
        out.write(raw)


def _write_value(out: BytesWriter, value: object, depth: int) -> None:
    if depth >= MAX_NESTING and isinstance(value, dict | list):
        raise RefusedError(f"a property is nested more than {MAX_NESTING} deep")
    if isinstance(value, str):
        _write_string(out, encode_text(value))
    elif isinstance(value, bool):
        out.append(u8(BOOLEAN))
        out.append(u8(value))
    elif isinstance(value, int) and -(1 << 31) <= value < 1 << 31:
        _write_int(out, INTEGER, value)
    elif isinstance(value, bytes):
        _write_int(out, BYTES, len(value))
        out.write(value)
    elif isinstance(value, dict):
        out.append(u8(MAP))
        _write_map(out, value, depth + 1)
    elif isinstance(value, list):
        _write_int(out, LIST, len(value))
        for member in value:
            _write_value(out, member, depth + 1)
    else:
        out.write(_pack_scalar(value))


def _pack_scalar(value: object) -> bytes:
    if value is None:
        return bytes((NULL,))
    if isinstance(value, int):
        typed = Typed(LONG, value)
    elif isinstance(value, float):
        typed = Typed(DOUBLE, value)
    elif isinstance(value, Typed):
        typed = value
    else:
        raise RefusedError(f"a message cannot carry a value of type {type(value).__name__}")
    try:
        if isinstance(typed.value, str):
            return struct.pack(">BH", CHAR, ord(typed.value))
        return struct.pack(_NUMBERS[typed.kind], typed.kind, typed.value)
    except (struct.error, OverflowError):
        raise RefusedError(f"{typed.value} is out of range for a message property") from None
