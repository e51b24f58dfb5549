"""The fixture that installing Waystation gives to pytest."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

import waystation


@pytest.fixture
def waystation_broker() -> Iterator[waystation.Broker]:
    """An empty broker in memory for this test alone, on a free loopback port at `waystation_broker.url`."""
    with waystation.Broker() as broker:
        yield broker
