"""The diagnosis, on outputs that are spoilt here in known ways. None of them is a fault of the simulator."""

import re
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.native.arguments import read_call
from opconform.executors.contract.reference import Reference
from opconform.executors.contract.registry import find_operator
from opconform.golden.targets import REFERENCE_CHIP, Target
from opconform.runner.device.arena import Arena
from opconform.runner.judge.diagnosis import Evidence, diagnose, spread, summary
from opconform.runner.judge.diagnosis.values import words_of
from opconform.runner.staging import Staged


def tensor(dtype, *shape, **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def copy_of(dtype, *shape, **more):
    return "aclnnConstantPadNd", {"self": tensor(dtype, *shape, **more), "pad": [], "value": 7}


def finding(call, spoil, kind="values", alone=False):
    """`spoil` gets each output's right values, with the inputs' values, and returns the wrong ones."""
    op = find_operator(call[0])
    with closing(Arena()) as arena:
        staged = Staged(arena, op, read_call(op, call[1], ""), "seed")
        inputs = {slot: staged.tensors[slot].dtype.decode(bits) for slot, bits in staged.inputs.items()}
        pieces, evidence = list(Reference(op, staged.call, staged.inputs, Target(), frozenset()).pieces()), []
        for slot, output in staged.outputs():
            due = np.concatenate([piece.golden for own, piece in pieces if own == slot])
            right = output.dtype.decode(due).reshape(output.shape).copy()
            actual = output.dtype.encode(spoil(right, inputs, slot[1])).reshape(-1)
            if (bad := words_of(actual) != words_of(due)).any():
                where = (None if alone else staged, REFERENCE_CHIP, slot, output.shape)
                facts = {"dtype": output.dtype, "exact": op.is_exact(output.dtype)} if alone else {}
                evidence.append(Evidence(kind, *where, bad, actual, lambda due=due: due, **facts))
        return diagnose(evidence)


def junk_at(where, flat=False):
    def spoil(right, *_):
        target = right.reshape(-1) if flat else right
        target[where] = np.random.default_rng(0).uniform(200, 900, target[where].shape)
        return right

    return spoil


def headline(found):
    return found.message.split("\n")[0]


def stale_tiles(right, *_):
    tiles = right.reshape(10, 4, 64)
    tiles[:, 2] = tiles[:, 1]
    return right


CLAMP = "aclnnClampMaxTensor"
ROWS = copy_of("float32", 30, 71)
LIST = ("aclnnForeachAddScalarList", {"x": [tensor("float32", 40, count=6)], "scalars": [1.0001] * 6})
SPECIAL = (CLAMP, {"self": tensor("float32", 20, 9, data="nonfinite"), "max": tensor("float32", 9)})
TRANSPOSED = (CLAMP, {"self": tensor("int32", 6, 9), "max": tensor("int32", 6, 9, layout="transposed")})
PADDED = ("aclnnConstantPadNd", {"self": tensor("float32", 5, 9), "pad": [0, 3], "value": 2.5})

PATTERNS = [
    (ROWS, junk_at(np.s_[:, -7:]), "row_tail", "the last 7 elements of each row are wrong (the row's last, partial 32"),
    (ROWS, junk_at(np.s_[:, :3]), "other", "the first 3 elements of each row are wrong"),
    (ROWS, junk_at(np.s_[-2:], True), "tensor_tail", "the last 2 elements are wrong (the tensor's last, partial 32-"),
    (ROWS, junk_at(np.s_[11:]), "from_row", "wrong from row 11 on"),
    (ROWS, junk_at(np.s_[320:], True), "from_element", "from element 320 on (starting with 256-byte repeat 5)"),
    (ROWS, junk_at(np.s_[16:24], True), "other", "elements 16 to 23 are wrong (as long as 1 block of 32 bytes"),
    (copy_of("int16", 65540, 2), junk_at(np.s_[65536:]), "from_row", "wrong from row 65,536 on (that is row 2^16)"),
    (copy_of("float32", 40_000), junk_at(np.s_[9000:]), "from_element", "where core 9 does, if 40 cores share"),
    (copy_of("float32", 40_000), junk_at(np.s_[999::1000]), "other", "one for each core"),
    (copy_of("float32", 3, 30_000), junk_at(np.s_[:, 24576:]), "row_tail", "after a tile of half the on-chip buffer"),
    (ROWS, lambda right, *_: np.roll(right, 1), "shifted", "shifted by one element towards the end"),
    (ROWS, lambda right, *_: np.roll(right, -2, 0), "shifted", "shifted by 2 rows towards the start"),
    (ROWS, lambda right, *_: np.roll(right, -3, 1), "shifted", "by 3 elements towards the start of each row"),
    (copy_of("float32", 2560), stale_tiles, "stale", "each of which belongs 64 elements earlier"),
    (ROWS, lambda right, *_: right.astype(np.float16), "rounded_through", "is rounded through float16"),
    (copy_of("int32", 50, data="full"), lambda r, *_: r.astype(np.float32), "rounded_through", "through float32"),
    (copy_of("float16", 50, data="zeros"), lambda r, *_: np.abs(r), "sign_of_zero", "+0 in place of -0"),
    (SPECIAL, lambda r, *_: np.where(r != r, 1, r), "only_special_values", "only where the input is NaN (self)"),
    (ROWS, lambda right, *_: np.zeros_like(right), "constant", "holds 0.0 everywhere"),
    (PADDED, lambda r, *_: np.where(r == 2.5, 3, r), "constant", "holds 3.0 in place of 2.5"),
    (
        TRANSPOSED,
        lambda _, given, __: np.minimum(given["self", None], given["max", None].T.reshape(6, 9)),
        "read_as_dense",
        "for the input read as if dense (max)",
    ),
    (LIST, lambda right, _, index: right + (index > 2), "list_members", "only members 3 to 5 of 6 are wrong"),
    (LIST, lambda _, given, index: given["x", index] + 1, "rounded_through", "for scalars rounded through float16"),
]


@pytest.mark.parametrize(("call", "spoil", "pattern", "words"), PATTERNS, ids=[row[3] for row in PATTERNS])
def test_a_pattern_is_named_and_put_into_words(call, spoil, pattern, words):
    found = finding(call, spoil)
    assert words in headline(found)
    assert found.pattern == pattern


@pytest.mark.parametrize(("call", "spoil", "pattern", "words"), PATTERNS[10:18] + PATTERNS[19:21])
def test_one_element_that_does_not_fit_withdraws_the_claim(call, spoil, pattern, words):
    def spoil_more(right, *rest):
        ordinary = np.flatnonzero(np.isfinite(right))
        wrong = np.array(spoil(right, *rest), right.dtype)
        wrong.reshape(-1)[ordinary[len(ordinary) // 2 + 4]] = 777
        return wrong

    found = finding(call, spoil_more)
    assert found.pattern != pattern
    assert words not in headline(found)


def test_unwritten_elements_are_placed_too():
    found = finding(ROWS, junk_at(np.s_[:, -7:]), "never_written")
    assert headline(found).startswith("out: the last 7 elements of each row were never written")
    assert (found.pattern, found.map.rows, found.map.columns) == ("never_written", 30, 71)
    assert found.map.cells == ["." * 29 + "999"] * 8


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "complex64"])
@pytest.mark.parametrize("share", [0.005, 0.1, 0.5])
def test_scattered_errors_get_plain_counts(dtype, share):
    for seed in range(5):
        where = np.random.default_rng(seed).random((30, 71)) < share
        found = finding(copy_of(dtype, 30, 71, data="nonfinite"), junk_at(where))
        assert (found.pattern, headline(found)) == ("other", f"{where.sum():,} of 2,130 elements of out are wrong")


def claimed_region(words, shape):
    """The elements that a headline speaks of, and whether it says that all of them are wrong."""
    region, number = np.zeros(shape, bool), r"([\d,]+)"
    rules = [
        (rf"the last {number}? ?elements? of (?:each|a) row", lambda n: region[..., -n:]),
        (rf"the first {number}? ?elements? of (?:each|a) row", lambda n: region[..., :n]),
        (rf"elements {number} to {number} of (?:each|a) row", lambda a, b: region[..., a : b + 1]),
        (rf"element {number} of (?:each|a) row", lambda a: region[..., a : a + 1]),
        (rf"from row {number} on", lambda n: region.reshape(-1, shape[-1])[n:]),
        (rf"from element {number} on", lambda n: region.reshape(-1)[n:]),
        (rf"the last {number}? ?element", lambda n: region.reshape(-1)[-n:]),
        (rf"the first {number}? ?element", lambda n: region.reshape(-1)[:n]),
        (rf"elements {number} to {number}", lambda a, b: region.reshape(-1)[a : b + 1]),
        (rf": element {number} is", lambda a: region.reshape(-1)[a : a + 1]),
    ]
    for pattern, part in rules:
        if found := re.search(pattern, words.partition(" (")[0]):
            part(*(int((text or "1").replace(",", "")) for text in found.groups()))[...] = True
            return region, words.startswith("out:")
    return ~region, words.startswith("out:")


@settings(max_examples=150)
@given(st.data(), st.lists(st.integers(1, 12), min_size=1, max_size=3), st.sampled_from([1, 1, 0.9, 0.4]))
def test_what_is_said_of_positions_is_true(data, shape, density):
    size = int(np.prod(shape))
    start, left = data.draw(st.integers(0, size - 1)), data.draw(st.integers(0, shape[-1] - 1))
    where = np.zeros(shape, bool)
    if data.draw(st.booleans()):
        where.reshape(-1)[start : data.draw(st.sampled_from([size, (start + size + 1) // 2]))] = True
    else:
        where[..., left : data.draw(st.integers(left + 1, shape[-1]))] = True
    where &= np.random.default_rng(start).random(shape) < density
    where.reshape(-1)[start] |= not where.any()
    found = finding(copy_of("float32", *shape), junk_at(where))
    region, is_exact = claimed_region(headline(found), shape)
    assert (region == where).all() if is_exact else not (where & ~region).any()
    assert found.pattern in ("other", "row_tail", "tensor_tail", "from_row", "from_element")


@pytest.mark.parametrize("shape", [(3000,), (3, 1000), (300, 10)])
def test_chunks_do_not_change_what_is_measured(monkeypatch, shape):
    bad = np.random.default_rng(0).random(3000) < 0.01
    bad[:130], bad[190:330] = False, True

    def measures():
        own = spread.Spread(bad, shape)
        return own.count, own.first, own.last, own.column_span, own.runs.tolist(), own.widest_gap, own.error_map()

    whole = measures()
    monkeypatch.setattr(spread, "CHUNK", 64)
    assert measures() == whole


def test_a_huge_output_is_described_without_its_golden(monkeypatch):
    monkeypatch.setattr(summary, "LARGEST_EXPLAINED", 100)
    monkeypatch.setattr(Evidence, "golden", property(lambda _: pytest.fail("the golden was computed")))
    assert finding(ROWS, junk_at(np.s_[11:])).pattern == "from_row"


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (junk_at(np.s_[:, -7:]), "row_tail"),
        (lambda right, *_: right.astype(np.float16), "rounded_through"),
        (lambda right, *_: np.roll(right, 1), "shifted"),
    ],
)
def test_a_result_without_its_call_is_described_alike(spoil, pattern):
    found = finding(ROWS, spoil, alone=True)
    assert found.pattern == pattern
    assert found == finding(ROWS, spoil)


@pytest.mark.parametrize("out", ["int8", "float16", "complex64"])
@pytest.mark.parametrize(
    ("operand", "held", "is_named"), [("bool", [2, 1, 1], True), ("bool", [2, 3, 1], False), ("int8", [2, 1, 1], False)]
)
def test_two_is_named_only_where_a_sum_of_bools_is_true(out, operand, held, is_named):
    one, other = ({"dtype": operand, "values": values} for values in ([1, 1, 1], [0, 0, 0]))
    call = ("aclnnAdd", {"self": one, "other": other, "alpha": 1, "out": {"dtype": out}})
    assert (finding(call, lambda right, *_: np.array(held)).pattern == "true_as_two") == is_named
