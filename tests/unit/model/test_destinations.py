import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from waystation.model.destination import TEMP_QUEUE, TOPIC, DestinationName, parse_destination, queue, topic
from waystation.model.destination_map import DestinationMap


def names(words, longest):
    return [queue(".".join(path)) for size in range(1, longest + 1) for path in itertools.product(words, repeat=size)]


PATTERNS = names("ab*>", 3)
PLAIN = names("abc", 4)


@pytest.mark.parametrize(
    ("pattern", "covered", "others"),
    [
        ("a.b", "a.b", "a a.b.c A.b"),
        ("a.*", "a.b a.*", "a a.b.c a.>"),
        ("a.>", "a a.b a.b.c a.*.>", "ab b.a >"),
        ("a*", "a*", "ab"),
        ("x, a.*", "x a.b", "a"),
    ],
)
def test_what_a_pattern_covers(pattern, covered, others):
    found = [name for name in f"{covered} {others}".split() if queue(pattern).matches(queue(name))]
    assert found == covered.split()
    assert not queue(pattern).matches(topic(found[0]))


def test_patterns_overlap_if_some_destination_is_covered_by_both():
    covers = {pattern: {name for name in PLAIN if pattern.matches(name)} for pattern in PATTERNS}
    for first, second in itertools.product(PATTERNS, repeat=2):
        assert first.overlaps(second) == bool(covers[first] & covers[second]), (first, second)


@pytest.mark.slow
@given(st.lists(st.sampled_from([*PATTERNS, queue("a."), queue("*."), topic("a"), topic(">")]), max_size=30))
def test_map_finds_just_what_overlaps_as_entries_come_and_go(keys):
    index, entries = DestinationMap(), dict(enumerate(keys))
    for value, key in entries.items():
        index.add(key, value)
    for leaving in (list(entries)[::2], list(entries)[1::2]):
        for probe in [*PATTERNS, queue("a."), topic("*")]:
            assert sorted(index.overlapping(probe)) == [value for value, key in entries.items() if key.overlaps(probe)]
        for value in leaving:
            index.remove(entries.pop(value), value)
    assert not index


def test_composite_has_each_member_once_and_may_mix_kinds():
    assert queue("a, topic://b,,a").parts() == [queue("a"), topic("b")]


def test_changing_the_list_of_a_composites_members_leaves_it_as_it_was():
    composite = queue("a,b")
    composite.parts().pop()
    assert composite.parts() == [queue("a"), queue("b")]


def test_destination_is_read_back_from_its_text():
    temporary = DestinationName(TEMP_QUEUE, "ID:host-1:0:7")
    assert [parse_destination(str(each), TOPIC) for each in (queue("a"), temporary)] == [queue("a"), temporary]
    assert parse_destination("http://a", TOPIC) == topic("http://a")
    assert temporary.owner() == "ID:host-1:0"


def visits(index, pattern):
    search = index.search(queue(pattern))
    found = search.take(1 << 30)
    return found, search.visits


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "found"), [("d.*.x", ["x"]), ("*.*.y", []), ("d.*", []), ("*.7.*", [7])])
def test_search_with_a_rare_word_does_not_try_every_name(pattern, found):
    index = DestinationMap()
    index.add(queue("d.one.x"), "x")
    for number in range(5000):
        index.add(queue(f"d.{number}.t"), number)
    assert visits(index, pattern)[0] == found
    assert visits(index, pattern)[1] < 20


@pytest.mark.slow
@given(st.lists(st.sampled_from(names("ab*>", 4)), max_size=20))
def test_search_that_starts_from_a_rare_word_finds_the_same(keys):
    keys = [*keys, *[queue(f"{start}{number}.z.z.z") for start in ("", "a.", "*.b.") for number in range(20)]]
    index = DestinationMap()
    for key in keys:
        index.add(key, key)
    for probe in [*PATTERNS, *map(queue, ["*.*.*.a", "a.*.*.*", "*.b.*.a", "*.*.a.>", "*.*.*.z"])]:
        expected = {key for key in keys if key.overlaps(probe)}
        assert set(index.overlapping(probe)) == expected, probe
        assert index.count(probe) == len(visits(index, probe.name)[0]) == len(expected)


def test_search_goes_on_while_names_come_and_go():
    index = DestinationMap()
    for number in range(100):
        index.add(queue(f"a.{number}.b"), number)
    search = index.search(queue("a.>"))
    found = search.take(20)
    for number in range(50, 100):
        index.remove(queue(f"a.{number}.b"), number)
    while not search.is_over():
        found += search.take(20)
    assert found == list(range(50))
