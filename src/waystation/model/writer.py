"""Structures to bytes."""

from typing import Final

from librt.strings import BytesWriter, write_i16_be, write_i32_be, write_i64_be, write_u16_be
from mypy_extensions import i16, i32, i64, u8, u16

from waystation.model.destination import NOWHERE
from waystation.model.ids import encode_header
from waystation.model.structure import Coder, S, Structure

_COPY_LIMIT_BYTES: Final = 16384
"""A larger blob is not copied into the buffer, but goes to the socket or the disk as a piece of its own."""


class Writer(Coder):
    def __init__(self) -> None:
        self._buffer = BytesWriter()
        self._large: list[tuple[int, bytes]] = []
        self._large_bytes: i64 = 0

    def size(self) -> i64:
        return len(self._buffer) + self._large_bytes

    def take(self) -> list[bytes]:
        """Everything written so far, in pieces for a vectored write. The writer starts afresh."""
        whole = self._buffer.getvalue()
        self._buffer.truncate(0)
        if not self._large:
            return [whole]
        pieces: list[bytes] = []
        start = 0
        for position, blob in self._large:
            pieces.append(whole[start:position])
            pieces.append(blob)
            start = position
        pieces.append(whole[start:])
        self._large.clear()
        self._large_bytes = 0
        return pieces

    def frame(self, value: Structure) -> None:
        """Writes a structure after its size."""
        buffer = self._buffer
        position = len(buffer)
        write_i32_be(buffer, 0)
        start = self.size()
        self.structure(value)
        size = self.size() - start
        for index in range(4):
            buffer[position + 3 - index] = u8((size >> (8 * index)) & 0xFF)

    def structure(self, value: Structure) -> None:
        encoded = value.encoded()
        if encoded is not None:
            self._buffer.write(encoded)
        else:
            self._buffer.append(value.type_code())
            value.walk(self)

    def raw(self, data: bytes) -> None:
        if len(data) > _COPY_LIMIT_BYTES:
            self._large.append((len(self._buffer), data))
            self._large_bytes += len(data)
        else:
            self._buffer.write(data)

    def boolean(self, value: bool) -> bool:
        self._buffer.append(1 if value else 0)
        return value

    def int8(self, value: i64) -> i64:
        self._buffer.append(value & 0xFF)
        return value

    def int32(self, value: i64) -> i64:
        write_i32_be(self._buffer, i32(value))
        return value

    def int64(self, value: i64) -> i64:
        write_i64_be(self._buffer, value)
        return value

    def text(self, value: str | None) -> str | None:
        self.boolean(value is not None)
        if value is not None:
            raw = encode_header(value)
            write_u16_be(self._buffer, u16(len(raw)))
            self._buffer.write(raw)
        return value

    def blob(self, value: bytes | None) -> bytes | None:
        self.boolean(value is not None)
        if value is not None:
            self.int32(len(value))
            self.raw(value)
        return value

    def optional(self, value: S | None, kind: type[S]) -> S | None:
        # ActiveMQ's readers fail on a destination without a name.
        if self.boolean(value is not None and value is not NOWHERE) and value is not None:
            self.structure(value)
        return value

    def required(self, value: S, kind: type[S]) -> S:
        self.boolean(True)
        self.structure(value)
        return value

    def array(self, values: tuple[S, ...], kind: type[S], null_if_empty: bool = True) -> tuple[S, ...]:
        if self.boolean(len(values) > 0 or not null_if_empty):
            write_i16_be(self._buffer, i16(len(values)))
            for value in values:
                self.required(value, kind)
        return values


def encode(value: Structure) -> bytes:
    writer = Writer()
    writer.structure(value)
    return b"".join(writer.take())
