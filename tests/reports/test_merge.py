import pytest

from opconform.reports.runs import RunError, read_info, read_results

from .builders import command, failing, passing, write_run


def shard(tmp_path, index, total=3, **info):
    info = {"shard": (index, total), "planned": 2, "host": f"node{index}", "selection": "s"} | info
    return write_run(tmp_path / f"shard{index}", [passing(f"p{index}"), failing(f"f{index}")], **info)


def test_shards_become_one_run(tmp_path):
    shards = [
        shard(tmp_path, 3, started="2026-03-02T07:00:00+08:00", libraries={"Sub": "b.so"}, notes=["n"], driver="25"),
        shard(tmp_path, 1, started="2026-03-02T01:00:00+00:00", libraries={"Add": "a.so"}, notes=["n"], driver="24"),
        shard(tmp_path, 2, started="2026-03-02T02:00:00+00:00", driver="24"),
    ]
    (shards[1] / "cann-logs/f1").mkdir(parents=True)
    lines = shards[0] / "results.jsonl"
    lines.write_text(lines.read_text().replace('{"id"', '{"from_a_later_release":1,"id"').rstrip())
    assert command("merge", *shards, "--out", tmp_path / "all") == 0
    info = read_info(tmp_path / "all")
    assert (info.complete, info.shard, info.planned, info.host) == (True, None, 6, "node1, node2, node3")
    assert (info.started, info.libraries) == ("2026-03-02T07:00:00+08:00", {"Add": "a.so", "Sub": "b.so"})
    assert (tmp_path / "all/cann-logs/f1").is_dir()
    assert info.notes == ["n", "The shards differ in driver: 24, 25."]
    assert [result.id for result in read_results(tmp_path / "all")] == ["p1", "f1", "p2", "f2", "p3", "f3"]
    assert (tmp_path / "all" / "results.jsonl").read_text().count("from_a_later_release") == 2
    with pytest.raises(RunError, match="never overwrites"):
        command("merge", *shards, "--out", tmp_path / "all")


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"cann": "9.1.0"}, r"different CANN versions: .*shard1 has 9\.0\.0, and .*shard2 has 9\.1\.0"),
        ({"seed": 1}, "different seeds"),
        ({"selection": "other"}, "different selections"),
        ({"overrides": [{"ignore": "values", "reason": "r"}]}, "different overrides"),
        ({"simulated": True}, "simulated"),
        ({"shard": (1, 2)}, "both shard 1/2"),
        ({"shard": (2, 3)}, "split in different ways"),
        ({"complete": False}, "shard2 is unfinished"),
        ({"planned": 3}, "shard2 is unfinished"),
    ],
)
def test_shards_that_do_not_fit_leave_nothing(tmp_path, second, words):
    with pytest.raises(RunError, match=words):
        command("merge", shard(tmp_path, 1, 2), shard(tmp_path, 2, 2, **second), "--out", tmp_path / "all")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["shard1", "shard2"]


def test_a_shard_without_digests_does_not_join_two_that_differ_in_theirs(tmp_path):
    shards = [shard(tmp_path, 1), *(shard(tmp_path, index, identity={"cases:pad": str(index)}) for index in (2, 3))]
    with pytest.raises(RunError, match=r"contents of case files: .*shard2 and .*shard3 differ \(pad\)"):
        command("merge", *shards, "--out", tmp_path / "all")


def test_a_case_in_two_shards_is_refused(tmp_path):
    shards = [write_run(tmp_path / str(index), [passing()], shard=(index, 2)) for index in (1, 2)]
    with pytest.raises(RunError, match="Case a is in both"):
        command("merge", *shards, "--out", tmp_path / "all")


def test_missing_shards_are_named_and_a_partial_run_is_unfinished(tmp_path):
    shards = [shard(tmp_path, 1, 4), shard(tmp_path, 3, 4)]
    with pytest.raises(RunError, match="Shards 2/4, 4/4 are missing"):
        command("merge", *shards, "--out", tmp_path / "all")
    assert command("merge", *shards, "--out", tmp_path / "all", "--partial") == 0
    info = read_info(tmp_path / "all")
    assert (info.complete, info.notes) == (False, ["Shards 2/4, 4/4 are missing."])
