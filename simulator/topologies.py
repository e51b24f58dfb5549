"""Shapes of network, as pairs of indexes. The first of a pair opens the link."""

import itertools
import random


def chain(size: int, chance: random.Random) -> list[tuple[int, int]]:
    return list(itertools.pairwise(range(size)))


def ring(size: int, chance: random.Random) -> list[tuple[int, int]]:
    return chain(size, chance) + ([(size - 1, 0)] if size > 2 else [])


def hub(size: int, chance: random.Random) -> list[tuple[int, int]]:
    return [(spoke, 0) for spoke in range(1, size)]


def tree(size: int, chance: random.Random) -> list[tuple[int, int]]:
    return [(child, chance.randrange(child)) for child in range(1, size)]


def mesh(size: int, chance: random.Random) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(size), 2))


def tangle(size: int, chance: random.Random) -> list[tuple[int, int]]:
    edges = tree(size, chance)
    return edges + [(a, b) for a, b in mesh(size, chance) if (b, a) not in edges and chance.random() < 0.3]


SHAPES = (chain, ring, hub, tree, mesh, tangle)


def distances(size: int, arrows: list[tuple[int, int]]) -> list[list[int]]:
    """The fewest hops from each broker to each, where messages travel along `arrows`."""
    hops = [[0 if a == b else 1 if (a, b) in arrows else size for b in range(size)] for a in range(size)]
    for via, a, b in itertools.product(range(size), repeat=3):
        hops[a][b] = min(hops[a][b], hops[a][via] + hops[via][b])
    return hops
