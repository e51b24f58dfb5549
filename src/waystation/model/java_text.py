"""Java's modified UTF-8: NUL takes two bytes, and a character beyond U+FFFF is a pair of surrogates."""

import re
from typing import Final

from waystation.model.errors import PeerError

_ASTRAL: Final = re.compile("[\U00010000-\U0010ffff]")


def _as_surrogates(match: re.Match[str]) -> str:
    code = ord(match.group()) - 0x10000
    return chr(0xD800 + (code >> 10)) + chr(0xDC00 + (code & 0x3FF))


def encode_text(text: str) -> bytes:
    if text.isascii() and "\0" not in text:
        return text.encode()
    return _ASTRAL.sub(_as_surrogates, text).encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")


def decode_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        pass  # NUL and surrogates are not UTF-8
    try:
        halves = raw.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise PeerError(f"a string is not UTF-8: {error.reason} at its byte {error.start}") from None
    return halves.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
