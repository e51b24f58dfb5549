"""Java's arithmetic, as ActiveMQ applies it: integers wrap around, `/` and `%` work on doubles, `+` joins texts.

An operation that makes no sense for its operands gives NULL.
"""

import math
from typing import Final

from waystation.model.message import Message
from waystation.model.selector.nodes import Node, fits

MAX_TEXT_LENGTH: Final = 1 << 20
"""A longer text that a selector computes is NULL."""


class Negation(Node):
    def __init__(self, operand: Node) -> None:
        super().__init__([operand])
        self.operand = operand

    def value(self, message: Message) -> object:
        value = self.operand.value(message)
        if isinstance(value, float):
            return -value
        if not isinstance(value, int) or isinstance(value, bool):
            return None
        return -value if fits(-value, 32) else _wrap(-value, self.is_long(message))

    def is_long(self, message: Message) -> bool:
        return self.operand.is_long(message)


class Calculation(Node):
    """A whole chain of operations of one precedence, from left to right."""

    def __init__(self, operands: list[Node], operators: list[str]) -> None:
        super().__init__(operands)
        self.operands = operands
        self.operators = operators

    def value(self, message: Message) -> object:
        total = self.operands[0].value(message)
        ints = 0  # this many leading operands are known not to be longs
        for index, operator in enumerate(self.operators):
            if total is None:
                break
            total = _apply(total, operator, self.operands[index + 1].value(message))
            if isinstance(total, int) and not fits(total, 32):
                while ints <= index + 1 and not self.operands[ints].is_long(message):
                    ints += 1
                total = _wrap(total, ints <= index + 1)
        return total

    def is_long(self, message: Message) -> bool:
        return any(operand.is_long(message) for operand in self.operands)


def _wrap(number: int, is_long: bool) -> int:
    half = 1 << (63 if is_long else 31)
    return (number + half) % (2 * half) - half


def _apply(left: object, operator: str, right: object) -> object:
    if isinstance(left, str) and operator == "+":
        tail = as_text(right)
        return None if tail is None or len(left) + len(tail) > MAX_TEXT_LENGTH else left + tail
    if isinstance(left, bool) or isinstance(right, bool):
        return None
    if isinstance(left, int) and isinstance(right, int):
        if operator == "+":
            return left + right
        if operator == "-":
            return left - right
        if operator == "*":
            return left * right
    if isinstance(left, (int, float)) and isinstance(right, (int, float)):
        return _apply_to_doubles(float(left), operator, float(right))
    return None


def _apply_to_doubles(left: float, operator: str, right: float) -> float:
    if operator == "+":
        return left + right
    if operator == "-":
        return left - right
    if operator == "*":
        return left * right
    if operator == "/":
        return left * math.copysign(math.inf, right) if right == 0 else left / right
    return math.nan if right == 0 or math.isinf(left) else math.fmod(left, right)


def as_text(value: object) -> str | None:
    """Java's `toString`, for the types that JMS allows in a property."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    return _double_as_text(value) if isinstance(value, float) else None


def _double_as_text(number: float) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    if not math.isfinite(number):
        return repr(number).replace("inf", "Infinity").replace("nan", "NaN")
    digits = repr(abs(number)).partition("e")[0].replace(".", "").strip("0")
    exponent = int(format(number, f".{len(digits) - 1}e").partition("e")[2])
    return f"{'-' if number < 0 else ''}{digits[0]}.{digits[1:] or '0'}E{exponent}"
