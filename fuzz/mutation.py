"""Small random changes to input that was sound."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")

EDGES = (
    0,
    1,
    -1,
    -2,
    2,
    127,
    128,
    255,
    256,
    32767,
    65535,
    1 << 24,
    (1 << 31) - 1,
    -(1 << 31),
    (1 << 63) - 1,
    -(1 << 63),
)
_WORDS = (
    *(str(number).encode() for number in (*EDGES, 10**30)),
    *(bytes([byte]) for byte in b"\0\n\r\\:,.*>#+/%'\"()[]{}$&;=? "),
    *(b"\xc0\x80", b"\xed\xa0\x80", b"\xff", "é²😀".encode(), b"9" * 5000, b"1e999", b"NaN"),
)


def mutate(chance: Random, data: bytes, words: Sequence[bytes] = ()) -> bytes:
    """`words` are those of the format, to put in beside the general ones."""
    result = bytearray(data)
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        start = chance.randint(0, len(result))
        end = start + chance.choice((0, 1, 2, 4, 8, 40))
        match chance.randrange(7):
            case 0:
                result[start : start + 1] = chance.randbytes(1)
            case 1:
                width = chance.choice((1, 2, 4, 8))
                result[start : start + width] = (chance.choice(EDGES) % (1 << 8 * width)).to_bytes(width, "big")
            case 2:
                del result[start:end]
            case 3:
                result[start:end] *= chance.choice((2, 2, 50, 3000))
            case 4:
                source = chance.randint(0, len(data))
                result[start:end] = data[source : source + chance.randrange(40)]
            case _:
                result[start:end] = chance.choice(chance.choice((_WORDS, words or _WORDS)))
    return bytes(result)


def reorder(chance: Random, frames: Sequence[T]) -> list[T]:
    """Drops, repeats and moves a few."""
    result = list(frames)
    for _ in range(chance.choice((0, 1, 3, 8))):
        frame = result[at := chance.randrange(len(result))]
        if chance.random() < 0.6 and len(result) > 1:
            del result[at]
        if chance.random() < 0.7:
            result.insert(chance.randint(1, len(result)), frame)
    return result
