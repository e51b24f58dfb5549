"""The described types that the specification defines, and checked access to their fields."""

from typing import Final

from waystation.wire.amqp.types import MAX_UINT, AmqpError, Array, Described, malformed, plain

OPEN: Final = 0x10
BEGIN: Final = 0x11
ATTACH: Final = 0x12
FLOW: Final = 0x13
TRANSFER: Final = 0x14
DISPOSITION: Final = 0x15
DETACH: Final = 0x16
END: Final = 0x17
CLOSE: Final = 0x18
ERROR: Final = 0x1D
RECEIVED: Final = 0x23
ACCEPTED: Final = 0x24
REJECTED: Final = 0x25
RELEASED: Final = 0x26
MODIFIED: Final = 0x27
SOURCE: Final = 0x28
TARGET: Final = 0x29
DELETE_ON_CLOSE: Final = 0x2B
COORDINATOR: Final = 0x30
DECLARE: Final = 0x31
DISCHARGE: Final = 0x32
DECLARED: Final = 0x33
TRANSACTIONAL_STATE: Final = 0x34
SASL_MECHANISMS: Final = 0x40
SASL_INIT: Final = 0x41
SASL_CHALLENGE: Final = 0x42
SASL_RESPONSE: Final = 0x43
SASL_OUTCOME: Final = 0x44
HEADER: Final = 0x70
DELIVERY_ANNOTATIONS: Final = 0x71
MESSAGE_ANNOTATIONS: Final = 0x72
PROPERTIES: Final = 0x73
APPLICATION_PROPERTIES: Final = 0x74
DATA: Final = 0x75
SEQUENCE: Final = 0x76
VALUE: Final = 0x77
FOOTER: Final = 0x78
NO_LOCAL_FILTER: Final = 0x468C00000003
SELECTOR_FILTER: Final = 0x468C00000004

_NAMES: Final = {
    OPEN: "amqp:open:list",
    BEGIN: "amqp:begin:list",
    ATTACH: "amqp:attach:list",
    FLOW: "amqp:flow:list",
    TRANSFER: "amqp:transfer:list",
    DISPOSITION: "amqp:disposition:list",
    DETACH: "amqp:detach:list",
    END: "amqp:end:list",
    CLOSE: "amqp:close:list",
    ERROR: "amqp:error:list",
    RECEIVED: "amqp:received:list",
    ACCEPTED: "amqp:accepted:list",
    REJECTED: "amqp:rejected:list",
    RELEASED: "amqp:released:list",
    MODIFIED: "amqp:modified:list",
    SOURCE: "amqp:source:list",
    TARGET: "amqp:target:list",
    DELETE_ON_CLOSE: "amqp:delete-on-close:list",
    COORDINATOR: "amqp:coordinator:list",
    DECLARE: "amqp:declare:list",
    DISCHARGE: "amqp:discharge:list",
    DECLARED: "amqp:declared:list",
    TRANSACTIONAL_STATE: "amqp:transactional-state:list",
    SASL_MECHANISMS: "amqp:sasl-mechanisms:list",
    SASL_INIT: "amqp:sasl-init:list",
    SASL_CHALLENGE: "amqp:sasl-challenge:list",
    SASL_RESPONSE: "amqp:sasl-response:list",
    SASL_OUTCOME: "amqp:sasl-outcome:list",
    HEADER: "amqp:header:list",
    DELIVERY_ANNOTATIONS: "amqp:delivery-annotations:map",
    MESSAGE_ANNOTATIONS: "amqp:message-annotations:map",
    PROPERTIES: "amqp:properties:list",
    APPLICATION_PROPERTIES: "amqp:application-properties:map",
    DATA: "amqp:data:binary",
    SEQUENCE: "amqp:amqp-sequence:list",
    VALUE: "amqp:amqp-value:*",
    FOOTER: "amqp:footer:map",
    NO_LOCAL_FILTER: "apache.org:no-local-filter:list",
    SELECTOR_FILTER: "apache.org:selector-filter:string",
}
_CODES: Final = {name: code for code, name in _NAMES.items()}


def code_of(descriptor: int | str) -> int:
    """A peer may name a type or number it. An unknown name gives -1."""
    return _CODES.get(descriptor, -1) if isinstance(descriptor, str) else descriptor


def name_of(code: int) -> str:
    return _NAMES[code].split(":")[1] if code in _NAMES else "unknown type"


def composite(code: int, values: list[object]) -> Described:
    while values and values[-1] is None:
        values.pop()
    return Described(code, values)


class Fields:
    """A described list. Fields go by their place in the specification's tables, and an absent one is None."""

    def __init__(self, code: int, values: object) -> None:
        if not isinstance(values, list):
            raise malformed(f"the fields of {name_of(code)} must be a list")
        self.code = code
        self.values: list[object] = values

    def get(self, index: int) -> object:
        return self.values[index] if index < len(self.values) else None

    def flag(self, index: int) -> bool:
        value = self.get(index)
        if value is None:
            return False
        if not isinstance(value, bool):
            raise self._wrong(index, "a boolean")
        return value

    def number(self, index: int, default: int = -1) -> int:
        """An unsigned number of up to 32 bits. With no default it is mandatory."""
        value = plain(self.get(index))
        if value is None and default >= 0:
            return default
        if not (isinstance(value, int) and 0 <= value <= MAX_UINT):
            raise self._wrong(index, "an unsigned number")
        return value

    def wide_number(self, index: int) -> int:
        """A timestamp or a size; 0 if absent."""
        value = plain(self.get(index))
        if value is None:
            return 0
        if not isinstance(value, int):
            raise self._wrong(index, "a number")
        return value

    def text(self, index: int) -> str | None:
        value = plain(self.get(index))
        if value is None or isinstance(value, str):
            return value
        raise self._wrong(index, "a string")

    def binary(self, index: int) -> bytes | None:
        value = self.get(index)
        if value is None or isinstance(value, bytes):
            return value
        raise self._wrong(index, "binary")

    def symbols(self, index: int) -> list[object]:
        """The names in a field that may hold one symbol or several."""
        value = self.get(index)
        members = value.members if isinstance(value, Array) else value if isinstance(value, list) else [value]
        return [plain(member) for member in members]

    def pairs(self, index: int) -> dict[object, object]:
        value = self.get(index)
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise self._wrong(index, "a map")
        return value

    def inner(self, index: int) -> "Fields | None":
        value = self.get(index)
        if value is None:
            return None
        if not isinstance(value, Described):
            raise self._wrong(index, "a described list")
        return Fields(code_of(value.descriptor), value.value)

    def _wrong(self, index: int, expected: str) -> AmqpError:
        return AmqpError("amqp:invalid-field", f"field {index} of {name_of(self.code)} must be {expected}")
