import pytest

CASES = [
    {"id": "sum", "args": {"x": [{"dtype": "float32", "shape": [69]}], "scalars": [1.5]}},
    {"id": "half", "args": {"x": [{"dtype": "bfloat16", "shape": [3]}], "scalars": [1.5]}},
]


@pytest.fixture
def run(case_file, run_cases, tmp_path):
    def call(overrides=(), **options):
        path = case_file("ForeachAddScalarList", CASES, overrides=list(overrides))
        return run_cases(path, no_cache=False, cache_dir=str(tmp_path / "cache"), **options)

    return call


def test_a_warm_run_gives_the_same_results(run):
    cold, warm = run()["sum"], run()["sum"]
    assert (cold.cached, warm.cached) == (False, True)
    assert (warm.verdict, warm.metrics, warm.digests, warm.checks) == ("pass", cold.metrics, cold.digests, cold.checks)


@pytest.mark.parametrize(
    ("fault", "case", "kind"),
    [
        ("foreach-stepped-back-block", "sum", "not_deterministic"),
        ("foreach-minimum-store", "half", "out_of_bounds"),
    ],
)
def test_a_warm_cache_hides_no_fault(run, fault, case, kind):
    run()
    assert [finding.kind for finding in run(sim_fault=(fault,))[case].findings] == [kind]


def test_whatever_decides_a_verdict_is_in_the_key(run):
    assert run(sim_fault=("coarser",))["sum"].verdict == "pass"
    assert run([{"rtol": 1e-5, "reason": "r"}], sim_fault=("coarser",))["sum"].verdict == "fail"
    assert run(sim_fault=("coarser",), standard="single-high-precision")["sum"].verdict == "fail"
    assert not run(sim_fault=("coarser",), seed=1)["sum"].cached
    assert not run()["sum"].cached


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"max_ulp", b"max_ulq"),
    ],
)
def test_a_damaged_cache_is_just_a_miss(run, tmp_path, damage):
    good = run()["sum"]
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    again = run()["sum"]
    assert (again.verdict, again.cached, again.metrics) == ("pass", False, good.metrics)
