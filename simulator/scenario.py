"""One run: a seed draws a network, its features and its mishaps. When the mishaps stop, everything must drain."""

from collections.abc import Callable, Collection

from simulator import checkers
from simulator.checkers import Verdict
from simulator.deployment import Deployment
from simulator.features import ALWAYS, OPTIONAL
from simulator.features.feature import STORM_MS
from simulator.leftovers import leftovers

_SETTLE_MS = 4000
"""The promise to a subscriber begins when its demand has arrived, which takes less than this."""
_DRAIN_MS = 120_000
_ABSENCE_MS = 600_000
_POLL_MS = 500


class Scenario:
    """`features` names the optional features of the run. With None, the seed draws them."""

    def __init__(
        self, seed: int, note: Callable[[str], None] = lambda line: None, features: Collection[str] | None = None
    ) -> None:
        self.deployment = deployment = Deployment(seed, note)
        self._world = deployment.world
        if features is None:
            features = [name for name, kind in OPTIONAL.items() if deployment.chance.random() < kind.share]
        deployment.note(f"features: {', '.join(features) or 'none'}")
        deployment.counts.update(f"seeds with {name}" for name in features)
        kinds = [*ALWAYS, *(kind for name, kind in OPTIONAL.items() if name in features)]
        self._features = [kind(deployment) for kind in kinds]

    def run(self) -> Verdict:
        for node in self.deployment.nodes:
            node.start()
        for feature in self._features:
            feature.start()
        self._world.run(_SETTLE_MS)
        self._storm()
        self._drain()
        verdict = checkers.judge(self.deployment.ledger)
        verdict.faults += self._unfinished() or self._leftovers()
        verdict.counts += self.deployment.counts
        return verdict

    def _storm(self) -> None:
        chance = self._world.chance
        events = [feature.step for feature in self._features for _ in range(feature.steps)]
        for event in events + [self.deployment.mishaps.strike] * chance.randint(0, 14):
            self._world.after(chance.randrange(STORM_MS), event)
        self._world.run(STORM_MS)

    def _drain(self) -> None:
        deployment = self.deployment
        deployment.note("the mishaps stop")
        deployment.mishaps.stop()
        served = deployment.cover()
        for feature in self._features:
            feature.wind_down(served)
        self._await(deployment.mishaps.are_over, _ABSENCE_MS)
        deployment.copies += deployment.mishaps.put_right()
        for feature in self._features:
            feature.clear_up()
        self._await(self._is_linked)
        self._await(self._is_drained)
        self._world.run(2000)
        deployment.note("the network is at rest")
        for feature in self._features:
            feature.at_rest()
        self._world.run(1000)
        self._await(self._is_drained)
        for feature in () if self._is_drained() else self._features:
            feature.outwait()

    def _await(self, condition: Callable[[], bool], limit_ms: int = _DRAIN_MS) -> None:
        deadline_ms = self._world.now_ms + limit_ms
        while not condition() and self._world.now_ms < deadline_ms:
            self._world.run(_POLL_MS)

    def _is_linked(self) -> bool:
        ends = self._world.connections
        live = [end for end in ends if not (end.silent or end.other.silent or end.other.closed)]
        return len(live) == len(ends) and all(node.process.is_linked() for node in self.deployment.nodes)

    def _is_drained(self) -> bool:
        return not self._unfinished() and all(exception for _, exception in checkers.lost(self.deployment.ledger))

    def _leftovers(self) -> list[str]:
        self._world.run(2000)  # the last removals are written, and the last bodies forgotten
        return [fault for node in self.deployment.nodes for fault in leftovers(node)]

    def _unfinished(self) -> list[str]:
        nodes = self.deployment.nodes
        return [
            *(f"{node.name} strands {size} in {name}" for node in nodes for name, size in node.backlogs()),
            *(f"{node.name} never answers a client" for node in nodes if any(each.is_waiting for each in node.clients)),
            *(fault for feature in self._features for fault in feature.unfinished()),
        ]
