"""What the client raises."""


class Error(Exception):
    """The base of every error of the client."""


class ConfigurationError(Error, ValueError):
    """A URL, an argument or a message that cannot be used. Nothing was sent."""


class ConnectionFailedError(Error, ConnectionError):
    """No broker could be reached, or the connection was lost and will not be made again."""


class ProtocolError(ConnectionFailedError):
    """The other end does not speak OpenWire, as when the URL names a STOMP port, or sent something damaged."""


class ClosedError(Error):
    """The connection, consumer or transaction has ended."""


class DeadlineError(Error, TimeoutError):
    """A wait ran out. The text says whether the broker may have acted all the same."""


class RefusedError(Error):
    """The broker turned a request down. `java_class` names the exception that a Java client would get."""

    def __init__(self, text: str, java_class: str = "") -> None:
        super().__init__(text)
        self.java_class = java_class


class SecurityError(RefusedError):
    """The user or password is wrong, or the user may not do this."""


class TransactionRolledBackError(Error):
    """Nothing in the transaction took effect."""


class TransactionUnknownError(Error):
    """The commit went out and no answer came back: all of the transaction took effect, or none of it."""
