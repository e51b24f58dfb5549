"""Message selectors: JMS's subset of SQL, with ActiveMQ's grammar and additions."""

from waystation.model.selector.parser import Selector, parse_selector

__all__ = ["Selector", "parse_selector"]
