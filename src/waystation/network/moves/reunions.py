"""Has every broker look for other copies again when a peer that an operator forgot is back.

While it was forgotten, a new copy may have taken one side for the whole network, and stopped seeking. The other side
has seen only a link that went and came, so the broker that forgot must tell them all.
"""

from collections.abc import Callable
from functools import partial
from typing import Final

from waystation.core.queues.storage import Storage
from waystation.model.properties import decode_map, encode_map
from waystation.network.bridges.bridge import Bridge
from waystation.network.diagnostics.moved_subscribers import SUBJECT as KNOWN_SUBJECT
from waystation.network.diagnostics.queries import Answers, NetworkQueries
from waystation.network.forwarding.link import Link
from waystation.network.moves import fields
from waystation.network.moves.post import carries_parcels
from waystation.runtime.clock import Timer

MAX_FORGOTTEN: Final = 256

_SUBJECT: Final = "reunion"
_KEY: Final = b"moves/forgotten"
_RETRY_MS: Final = 30_000


class Reunions:
    def __init__(
        self, storage: Storage, links: dict[Link, Bridge], queries: NetworkQueries, look_again: Callable[[], None]
    ) -> None:
        self._storage = storage
        self._links = links
        self._queries = queries
        self._forgotten = fields.texts(decode_map(storage.store.records().get(_KEY)), "peers")
        self._returned: set[str] = set()
        self._timer = Timer(storage.turn.clock, self._tell_all)
        self._look_again = look_again
        queries.specialists[_SUBJECT] = self._answer

    def on_forgotten(self, peer: str) -> None:
        self._keep([*[each for each in self._forgotten if each != peer], peer][-MAX_FORGOTTEN:])

    def on_peers(self, names: dict[str, str]) -> None:
        linked = {link.peer for link in self._links if carries_parcels(link)} if self._forgotten else set()
        self._returned = linked.intersection(self._forgotten)
        if self._returned:
            self._timer.set(0)

    def _tell_all(self) -> None:
        if self._returned:
            self._queries.ask({_SUBJECT: True, KNOWN_SUBJECT: []}, partial(self._on_answers, self._returned))

    def _answer(self, question: dict[str, object], done: Callable[[dict[str, object]], None]) -> None:
        self._look_again()
        done({})

    def _on_answers(self, returned: set[str], answers: Answers) -> None:
        if answers.complete:
            told = {each for each in returned if each in answers.answers}
            self._returned = self._returned - told
            self._keep([each for each in self._forgotten if each not in told])
        if self._returned:
            self._timer.set(_RETRY_MS)

    def _keep(self, peers: list[str]) -> None:
        self._forgotten = peers
        value = encode_map({"peers": peers})
        if not peers:
            self._storage.delete(_KEY)
        elif self._storage.admits_record(len(value)):
            self._storage.put(_KEY, value)
