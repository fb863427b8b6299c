from hypothesis import given
from hypothesis import strategies as st

from opconform.runner.pipeline.bisection import needed_before, without_unneeded


def search(length, shows, is_alike=lambda one: False, is_late=lambda: False):
    trials = []

    def counted(earlier):
        trials.append(list(earlier))
        return shows(earlier)

    return list(needed_before(range(length), is_alike, counted, is_late)), trials


@given(st.integers(1, 5000), st.data())
def test_one_cause_is_found_wherever_it_lies(length, data):
    cause = data.draw(st.integers(0, length - 1))
    found, trials = search(length, lambda earlier: cause in earlier)
    assert found == [cause]
    assert len(trials) <= 2 * length.bit_length() + 6


@given(st.sets(st.integers(0, 299), min_size=1, max_size=40), st.integers(1, 5))
def test_what_is_found_has_been_seen_to_show_it_and_keeps_its_order(causes, every):
    found, trials = search(300, lambda earlier: causes <= set(earlier), lambda one: one % every == 0)
    assert causes <= set(found) and found == sorted(found) and found in trials
    assert [] not in trials and len(trials) <= 48


def test_calls_like_the_failing_one_are_tried_before_a_long_history():
    found, trials = search(100_000, lambda earlier: 7 in earlier, is_alike=lambda one: one < 10)
    assert found == [7] and max(map(len, trials)) == 8


def test_nothing_is_found_where_nothing_shows_it():
    found, trials = search(100, lambda earlier: False)
    assert found == [] and trials[-1] == list(range(100))


def test_a_search_that_is_late_keeps_what_it_has():
    lateness = iter([False, False])
    found, _ = search(100, lambda earlier: 95 in earlier, is_late=lambda: next(lateness, True))
    assert found == list(range(92, 100))


@given(st.sets(st.integers(0, 29)))
def test_exactly_the_needed_items_are_kept(needed):
    assert list(without_unneeded(range(30), lambda rest: needed <= set(rest))) == sorted(needed)
