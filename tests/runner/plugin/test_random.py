"""Random cases in whole runs."""

from opconform.common.random_ids import is_random, random_name

SMALL = {"id": "small", "args": {"self": {"dtype": "float16", "shape": [3]}}}
# It leaves the end of each row unwritten.
FAULT = "--sim-fault=tail-unwritten"
PAD = {"id": "empty", "args": {"self": {"dtype": "float16", "shape": [0, 2, 3]}, "padding": [1, 1]}}


def test_fixed_cases_go_first_then_operators_take_turns_and_a_stopped_run_goes_on(jobs, case_file):
    files = [case_file(f"aclnn{name}", [SMALL], f"{name}.json") for name in ("Abs", "Neg")]
    words = (*files, "--random=4", "--seed=3", "--max-case-bytes=1M")
    assert jobs.call(*words, "--max-duration=0.001")[0] == 2
    assert jobs.call(*words, "--resume")[0] == 0
    ids = list(jobs.results())
    assert ids[:2] == ["Abs/small", "Neg/small"]
    turns = [(case_id[0], random_name(case_id[4:]).number) for case_id in ids[2:]]
    assert turns == [("A", 0), ("N", 0), ("A", 1), ("A", 2), ("A", 3), ("N", 1), ("N", 2), ("N", 3)]


def test_a_failure_comes_back_by_its_id_and_by_recheck(jobs, case_file):
    file, night = case_file("aclnnReplicationPad1d", [PAD]), jobs.folder / "night"
    assert jobs.call(file, FAULT, "--random=12", "--seed=8", "--max-case-bytes=100K")[0] == 1
    failed = {name: result for name, result in jobs.results().items() if result["verdict"] == "fail"}
    night.rename(jobs.folder / "first")

    first = next(iter(failed))
    assert jobs.call(file, FAULT, f"--case={first}")[0] == 1
    assert jobs.results()[first]["digests"] == failed[first]["digests"]
    night.rename(jobs.folder / "second")

    assert jobs.call(file, "--recheck=first", "--seed=9")[0] == 0
    assert set(filter(is_random, jobs.results())) == failed.keys()


def test_a_run_to_recheck_must_exist(jobs, case_file):
    code, output = jobs.call(case_file("aclnnAbs", [SMALL]), "--recheck=nowhere")
    assert code == 4 and "nowhere is not a run directory" in output


def test_workers_and_shards_share_out_the_same_cases(jobs, case_file):
    words = (case_file("aclnnAbs", [SMALL]), "--random=8", "--max-case-bytes=1M", "--max-duration=1h")
    assert jobs.call(*words, "-n2")[0] == 0
    whole, parts = set(jobs.results()), []
    for part in (1, 2):
        (jobs.folder / "night").rename(jobs.folder / f"before-{part}")
        assert jobs.call(*words, f"--shard={part}/2")[0] == 0
        parts += jobs.results()
    assert len(whole) == 9 and sorted(parts) == sorted(whole)


def test_random_cases_alone_can_be_scored_on_a_fault(opconform):
    words = ("--fault=tail-unwritten", "--op=ReplicationPad1d", "--tier=smoke", "--random=12", "--random-only")
    scored = opconform("mutants", *words, "--no-cache")
    assert scored.code == 0 and "caught by never_written in aclnnReplicationPad1d/random/seed0-" in scored.output
