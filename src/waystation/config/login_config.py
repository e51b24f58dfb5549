"""The syntax of JAAS's `login.config`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from waystation.config.files import read_text, require_utf8
from waystation.config.findings import Place

_TOKEN: Final = re.compile(
    r"""(?P<skipped>\s+|//[^\n]*|/\*.*?(?:\*/|\Z))|"(?P<quoted>(?:[^"\\\n]|\\.)*+)"|(?P<word>[\w$.*-]+)|(?P<mark>.)""",
    re.S,
)
_FLAGS: Final = ("required", "requisite", "sufficient", "optional")


class Module(NamedTuple):
    java_class: str
    flag: str
    options: dict[str, str]
    place: Place


class LoginConfigError(Exception):
    def __init__(self, place: Place, expected: str) -> None:
        super().__init__(f"expected {expected}")  # what was found may be a password
        self.place = place


class _Token(NamedTuple):
    text: str
    is_mark: bool
    place: Place


def read_login_config(path: Path) -> dict[str, list[Module]]:
    """The login modules under each name. Raises UnreadableError or LoginConfigError."""
    tokens = _tokens(read_text(path), str(path))
    realms: dict[str, list[Module]] = {}
    while (name := next(tokens))[:2] != ("", True):
        modules = realms[_word(name, "the name of a login configuration")] = []
        _expect(next(tokens), "{")
        while (first := next(tokens))[:2] != ("}", True):
            modules.append(_module(first, tokens))
        _expect(next(tokens), ";")
    return realms


def _module(first: _Token, tokens: Iterator[_Token]) -> Module:
    java_class, flag = _word(first, "a login module's class, or }"), next(tokens)
    if flag.text.lower() not in _FLAGS:
        raise LoginConfigError(flag.place, "required, requisite, sufficient or optional")
    options = {}
    while (name := next(tokens))[:2] != (";", True):
        key = _word(name, "an option, or the ; that ends a login module")
        _expect(next(tokens), "=")
        options[key] = _word(next(tokens), "a value, in double quotes")
    return Module(java_class, flag.text.lower(), options, first.place)


def _word(token: _Token, expected: str) -> str:
    if token.is_mark:
        raise LoginConfigError(token.place, expected)
    return token.text


def _expect(token: _Token, mark: str) -> None:
    if token[:2] != (mark, True):
        raise LoginConfigError(token.place, repr(mark))


def _tokens(text: str, file: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if not match["skipped"]:
            require_utf8(match[0], Place(file, line))
        if match["quoted"] is not None:
            yield _Token(re.sub(r"\\(.)", r"\1", match["quoted"]), False, Place(file, line))
        elif not match["skipped"]:
            yield _Token(match[0], match["mark"] is not None, Place(file, line))
        line += match[0].count("\n")
    yield _Token("", True, Place(file, line))
