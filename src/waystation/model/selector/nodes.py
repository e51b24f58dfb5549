"""What every selector is built from: values, conditions, and SQL's three-valued logic.

A value is None (SQL's NULL), a bool, an int, a float, a str, or anything else that a property can hold.
"""

from typing import Final

from mypy_extensions import i64

from waystation.model.message import Message

FALSE: Final = 0
UNKNOWN: Final = 1
TRUE: Final = 2


class Node:
    def __init__(self, operands: list["Node"]) -> None:
        self.height: int = 1 + max([operand.height for operand in operands], default=0)

    def value(self, message: Message) -> object:
        raise NotImplementedError

    def is_long(self, message: Message) -> bool:
        """Whether an integer value is a Java long. That takes work to find out, so it is asked only near overflow."""
        return False


class Constant(Node):
    def __init__(self, constant: object) -> None:
        super().__init__([])
        self.constant = constant

    def value(self, message: Message) -> object:
        return self.constant

    def is_long(self, message: Message) -> bool:
        # The size decides, not an `L` (ConstantExpression).
        return isinstance(self.constant, int) and not fits(self.constant, 32)


class Condition(Node):
    def test(self, message: Message) -> i64:
        """TRUE, FALSE or UNKNOWN."""
        raise NotImplementedError

    def value(self, message: Message) -> object:
        truth = self.test(message)
        return None if truth == UNKNOWN else truth == TRUE


class IsTrue(Condition):
    """A value that stands where a condition should."""

    def __init__(self, operand: Node) -> None:
        super().__init__([operand])
        self.operand = operand

    def test(self, message: Message) -> i64:
        value = self.operand.value(message)
        if value is None:
            return UNKNOWN
        return TRUE if value is True else FALSE


class IsNull(Condition):
    def __init__(self, operand: Node) -> None:
        super().__init__([operand])
        self.operand = operand

    def test(self, message: Message) -> i64:
        return TRUE if self.operand.value(message) is None else FALSE


class Not(Condition):
    def __init__(self, operand: Condition) -> None:
        super().__init__([operand])
        self.operand = operand

    def test(self, message: Message) -> i64:
        return TRUE - self.operand.test(message)


class Junction(Condition):
    """A whole chain of ORs, where one TRUE is decisive, or of ANDs, where one FALSE is."""

    def __init__(self, decisive: i64, operands: list[Condition]) -> None:
        super().__init__([*operands])
        self.decisive = decisive
        self.operands = operands

    def test(self, message: Message) -> i64:
        outcome = TRUE - self.decisive
        for operand in self.operands:
            truth = operand.test(message)
            if truth == self.decisive:
                return truth
            if truth == UNKNOWN:
                outcome = UNKNOWN
        return outcome


def fits(number: int, bits: int) -> bool:
    return -(1 << (bits - 1)) <= number < 1 << (bits - 1)
