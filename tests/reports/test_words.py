import pytest

from opconform.reports.results import Finding
from opconform.reports.words import share, symptom_key, symptom_words


@pytest.mark.parametrize(
    ("used", "text"),
    [(0.24846, "24.8%"), (1, "100%"), (1.0001, ">100%"), (0.9999, "<100%"), (9.996, "10×"), (None, "-")],
)
def test_a_share_is_rounded_once_and_keeps_its_side_of_the_limit(used, text):
    assert share(used) == text


@pytest.mark.parametrize(
    ("kind", "pattern", "words"),
    [
        ("values", "other", "wrong values, no pattern found"),
        ("not_deterministic", "other", "differs between launches"),
        ("out_of_bounds", None, "out of bounds"),
        ("values", "row_tail", "row tail"),
    ],
)
def test_every_symptom_has_a_name(kind, pattern, words):
    assert symptom_words(symptom_key(Finding(kind, "", pattern))) == words
