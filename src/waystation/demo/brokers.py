"""The broker processes of a demo, and what their consoles say of them."""

import base64
import json
import os
import random
import socket
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Final

COUNTERS: Final = {
    "QueueSize": "waiting",
    "EnqueueCount": "enqueued",
    "DequeueCount": "dequeued",
    "ForwardCount": "forwarded",
    "ConsumerCount": "consumers",
}
"""The JMX attributes of a queue that are shown, and their headings."""

_PORTS: Final = range(10_000, 24_000)
"""Below those that outgoing connections get, so none of them takes the port of a broker while it is down."""

_SETTINGS: Final = ("WAYSTATION_", "ACTIVEMQ_")

_HTTP: Final = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_HEADERS: Final = {
    "Content-Type": "application/json",
    "Authorization": "Basic " + base64.b64encode(b"admin:admin").decode(),
}


class DemoError(Exception):
    """Why a demo could not go on."""


def example(name: str) -> Path:
    """A folder of examples/, which a wheel has inside the package and a checkout beside src/."""
    package = Path(__file__).parent.parent
    packaged = package / "examples"
    return (packaged if packaged.is_dir() else package.parent.parent / "examples") / name


def free_ports() -> Iterator[int]:
    for port in random.sample(_PORTS, len(_PORTS)):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield port
    raise DemoError(f"no loopback port from {_PORTS.start} to {_PORTS.stop} can be used")


class BrokerProcess:
    def __init__(self, file: Path, folder: Path, ports: Iterator[int]) -> None:
        self.name = file.stem
        self.state = "not started"
        self.counters: dict[str, dict[str, int]] = {}
        """By queue, as of the last `look`."""
        self.log = folder / f"{self.name}.log"
        port, console_port = next(ports), next(ports)
        self.url = f"tcp://127.0.0.1:{port}"
        self.console_url = f"http://127.0.0.1:{console_port}/"
        self.defines = [f"-D{self.name}.port={port}", f"-D{self.name}.console={console_port}"]
        self._file = file
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, defines: list[str]) -> None:
        if self._process is None:
            command = [sys.executable, "-P", "-m", "waystation", "run", str(self._file), *defines]
            # What is set for the user's own brokers, such as a console password, would shut the demo out.
            environment = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
            with self.log.open("ab") as log:
                self._process = subprocess.Popen(
                    command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            self.state = "starting"

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process, self.state, self.counters = None, "killed", {}

    def look(self, queues: tuple[str, ...]) -> None:
        if self._process is None:
            return
        if self._process.poll() is not None:
            raise DemoError(f"{self.name} has exited. Its log ends:\n{self.log.read_text(errors='replace')[-2000:]}")
        try:
            _HTTP.open(self.console_url + "health/ready", timeout=5).close()
            self.counters = {queue: self._read(queue) for queue in queues}
            self.state = "active"
        except urllib.request.HTTPError as refusal:
            refusal.close()
            if "standing by" in self.log.read_text(errors="replace"):
                self.state = "standby"
        except (OSError, HTTPException):
            pass  # it is not listening yet

    def count(self, queue: str, attribute: str) -> int:
        return self.counters.get(queue, {}).get(attribute, 0)

    def _read(self, queue: str) -> dict[str, int]:
        mbean = f"org.apache.activemq:type=Broker,brokerName={self.name},destinationType=Queue,destinationName={queue}"
        question = json.dumps({"type": "read", "mbean": mbean, "attribute": list(COUNTERS)}).encode()
        request = urllib.request.Request(self.console_url + "api/jolokia/", question, _HEADERS)
        with _HTTP.open(request, timeout=5) as answer:
            values: dict[str, int] = json.load(answer).get("value", {})
        return values
