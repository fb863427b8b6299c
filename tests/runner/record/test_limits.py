"""A recording stays bounded, its choice is varied, and every launch is accounted for."""

import pytest


def all_launches(recorded, op):
    return sum(entry["launches"] for entry in [*recorded.cases(op), *recorded.left_out(op).values()])


def test_shapes_that_change_on_every_step_leave_a_varied_choice(record):
    program = """
        pool = upload("f", noise(4096))
        for length in range(1, 4001):
            look(view("f", pool, [length]))
        look(view("e", pool, [7]))
        look(view("f", pool, [7], [2], storage=[14]))
        for _ in range(1000):
            look(view("f", pool, [3333]))
    """
    recorded = record(program, "--max-calls=24")
    tensors = [case["args"]["x"] for case in recorded.cases("aclnnLook")]
    lengths = [tensor["shape"][0] for tensor in tensors]
    assert len(tensors) == 24
    assert (lengths[0], recorded.cases("aclnnLook")[0]["launches"]) == (3333, 1001)
    assert 1 in lengths
    assert len({length.bit_length() for length in lengths}) >= 9
    assert any(tensor["dtype"] == "float16" for tensor in tensors)
    assert any("layout" in tensor for tensor in tensors)
    why = "the operator has more distinct calls than --max-calls=24"
    assert recorded.left_out("aclnnLook") == {why: {"calls": 4002 - 24, "launches": 4002 - 24}}
    assert f"Left out, 3,978 launches of aclnnLook: {why}." in recorded.said


def test_calls_beyond_counting_keep_their_launches_and_state_no_number(record):
    program = """
        rows = tensor("i", [0])
        for how in range(10, 20_010):
            run("Fail", rows, how)
    """
    recorded = record(program, "--max-calls=2")
    assert list(recorded.left_out("aclnnFail").values()) == [{"launches": 20_000 - 2}]


@pytest.mark.parametrize("options", [[], ["--keep-data"]])
def test_the_disk_limit_holds_and_a_call_is_never_kept_without_its_indices(record, options):
    program = """
        for length in range(30_000, 30_020):
            look(tensor("i", range(length)), weight=tensor("f", noise(5000)))
        run("Take", tensor("f", noise(4)), tensor("i", [1, 2]), tensor("f", [0, 0]))
    """
    recorded = record(program, "--max-disk=1M", *options)
    assert sum(path.stat().st_size for path in recorded.folder.rglob("*")) <= 1 << 20
    assert 0 < len(recorded.cases("aclnnLook")) < 20
    for case in recorded.cases("aclnnLook"):
        assert recorded.exactly(case["args"]["x"]).tolist() == list(range(*case["args"]["x"]["shape"]))
    assert list(recorded.left_out("aclnnLook")) == ["its tensors did not fit within --max-disk"]
    assert all_launches(recorded, "aclnnLook") == 20
    assert recorded.cases("aclnnTake"), "room is left for an operator that comes late"


def test_weights_that_do_not_fit_fall_back_to_statistics_and_say_so(record):
    case = record('look(tensor("f", noise(100_000)))', "--max-disk=100K", "--keep-data").case("aclnnLook")
    assert "normal" in case["args"]["x"]
    assert "--max-disk" in case["note"]
