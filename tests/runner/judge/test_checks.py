"""Each check finds the fault that it is for, under its own kind, and passes what hardware may do."""

import pytest
import torch

from opconform.executors import FLOAT32, Support, Unspecified, define
from opconform.reports.counts import basis_of


def t(*shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def pad(tensor, padding=(1, 2), **more):
    return "ReplicationPad1d", {"self": tensor, "padding": list(padding), **more}


def fill(tensor):
    return "InplaceFillScalar", {"selfRef": tensor, "value": 1}


@pytest.fixture
def run_one(case_file, run_cases):
    def run(op, args, expect=None, file=None, **options):
        case = {"id": "c", "args": args, **({"expect": expect} if expect else {})}
        return run_cases(case_file(op, [case], **(file or {})), **options)["c"]

    return run


def kinds(findings):
    return [finding.kind for finding in findings]


UNALIGNED = pad(t(3, 10, dtype="int8"))
WRONG_OUT = pad(t(2, 5), out={"shape": [2, 9]})


@pytest.mark.parametrize(
    ("fault", "call", "expect", "kind"),
    [
        ("replication-transposed-input", pad(t(4, 6, dtype="float16", layout="transposed")), None, "values"),
        ("tail-unwritten", UNALIGNED, None, "never_written"),
        # The values that are due here are those of one poison, and then of the other.
        ("tail-unwritten", pad(t(3, 10, dtype="int8", fill=-1)), None, "never_written"),
        ("tail-unwritten", pad(t(3, 10, dtype="int8", fill=0x5A)), None, "never_written"),
        ("tail-unwritten", pad(t(3, 10, fill="nan")), None, "never_written"),
        ("fill-exact-repeats", fill(t(128, dtype="int32", fill=1)), None, "never_written"),
        (
            "pad-repeat-store",
            ("ConstantPadNd", {"self": t(130, dtype="int16"), "pad": [1, 1], "value": 1}),
            None,
            "out_of_bounds",
        ),
        ("fill-short-store", fill(t(3, dtype="int8", layout="offset")), None, "out_of_bounds"),
        (
            "clamp-bound-overwritten",
            ("ClampMaxTensor", {"self": t(37, dtype="bf16"), "max": t(37, dtype="bf16")}),
            None,
            "input_modified",
        ),
        (
            "foreach-stepped-back-block",
            ("ForeachAddScalarList", {"x": [t(69)], "scalars": [1.5]}),
            None,
            "not_deterministic",
        ),
        ("dropped-dtype", ("ConstantPadNd", {"self": t(3, dtype="int16"), "pad": [1, 1], "value": 1}), None, "status"),
        ("replication-shape-unchecked", WRONG_OUT, {"status": 161002}, "status"),
        (
            "clamp-null-status",
            ("ClampMaxTensor", {"self": t(2), "max": t(2), "out": None}),
            {"status": "per-contract"},
            "status",
        ),
    ],
)
def test_a_fault_fails_under_its_own_kind(run_one, fault, call, expect, kind):
    result = run_one(*call, expect, sim_fault=(fault,))
    assert (result.verdict, kinds(result.findings)) == ("fail", [kind])
    assert kind == "status" or result.findings[0].tensors


def test_a_call_that_is_wrongly_accepted_is_never_launched(run_one):
    result = run_one(*WRONG_OUT, {"status": "refused"}, sim_fault=("replication-shape-unchecked",))
    assert (result.verdict, result.status) == ("fail", 0)
    assert "launch" not in result.times


def test_a_pass_says_what_was_checked(run_one):
    result = run_one("ForeachAddScalarList", {"x": [t(100, dtype="float16")], "scalars": [0.3]})
    assert (result.verdict, result.findings, result.status, result.standard.passed) == ("pass", [], 0, True)
    assert {"values", "never_written", "out_of_bounds", "status"} <= set(result.checks)
    assert result.metrics.elements == 100
    assert 0 < result.metrics.max_ulp <= 0.501


def test_stores_into_the_slack_are_only_noted(run_one):
    result = run_one(*UNALIGNED, sim_fault=("block-stores",))
    assert (result.verdict, kinds(result.warnings)) == ("pass", ["slack"])


def test_a_float16_scalar_may_be_rounded_first(run_one):
    call = ("ForeachAddScalarList", {"x": [{"dtype": "float16", "values": [-2048]}], "scalars": [2048.5]})
    plain, rounded = run_one(*call), run_one(*call, sim_fault=("half-scalar",))
    assert (plain.verdict, rounded.verdict) == ("pass", "pass")
    assert plain.digests.outputs != rounded.digests.outputs
    overflowing = {**call[1], "scalars": [{"dtype": "int32", "value": 10**9}]}
    assert run_one(call[0], overflowing, sim_fault=("half-scalar",)).verdict == "pass"


@pytest.mark.parametrize(
    ("call", "filling"),
    [
        (pad(t(2, 3, fill=0)), "all zero"),
        (pad(t(2, 3, fill="nan")), "all NaN"),
        (("InplaceClampMaxTensor", {"selfRef": t(9), "max": t(9, fill=99)}), "left untouched"),
    ],
)
def test_a_vacuous_case_is_flagged(run_one, call, filling):
    result = run_one(*call)
    assert result.verdict == "pass"
    assert [(warning.kind, filling in warning.message) for warning in result.warnings] == [("vacuous", True)]


@pytest.mark.parametrize(("scale", "basis"), [(1e30, "vacuous"), (1.0, "values")])
def test_an_allowance_that_takes_anything_is_vacuous(run_one, own_registry, scale, basis):
    prototype = "aclnnExp(const aclTensor* self, aclTensor* out)"
    define(prototype, golden=torch.exp, dtypes=[Support([FLOAT32])], scale=lambda x: x * 0 + scale)
    assert basis_of(run_one("Exp", {"self": t(9)})) == basis


@pytest.mark.parametrize(("limit", "verdict"), [(-99, "skip"), (0, "fail")])
def test_a_contract_that_promises_no_element_passes_none(run_one, own_registry, limit, verdict):
    free = Unspecified(lambda call, x: x > limit)
    prototype = "aclnnExp(const aclTensor* self, aclTensor* out)"
    define(prototype, golden=torch.neg, dtypes=[Support([FLOAT32])], unspecified=[free])
    assert run_one("Exp", {"self": {"dtype": "float32", "values": [-1, 2]}}).verdict == verdict


@pytest.mark.parametrize(
    "call",
    [pad(t(2, 3, fill="inf")), ("ClampMaxTensor", {"self": t(3, fill=-1e9), "max": t(3), "out": {"dtype": "float16"}})],
)
def test_a_chip_that_saturates_skips_what_needs_infinity(run_one, call):
    result = run_one(*call, sim_soc="310P")
    assert (result.verdict, "saturates" in result.findings[0].message) == ("skip", True)


def test_a_scalar_that_cann_cannot_make_is_no_pass(run_one):
    args = {"self": t(4, dtype="float8_e5m2"), "pad": [1, 1], "value": {"dtype": "float8_e5m2", "value": 0}}
    result = run_one("ConstantPadNd", args, {"status": "per-contract"}, sim_soc="950", sim_cann="9.0")
    assert (result.verdict, "was not called" in result.findings[0].message) == ("skip", True)


def test_a_case_that_is_at_fault_is_an_error(run_one):
    wrong_answer = run_one(*pad({"dtype": "int32", "values": [[1, 2]]}, (1, 0)), {"out": [[1, 2, 2]]})
    invalid = run_one(*pad(t(1, 2, 3, 4)))
    assert [(r.verdict, kinds(r.findings)) for r in (wrong_answer, invalid)] == [("error", ["case"])] * 2
    assert "expects 2 as element 1 of out, and the golden is 1" in wrong_answer.findings[0].message
    assert '"rank"' in invalid.findings[0].message


def test_inputs_depend_on_the_case_and_the_seed_alone(case_file, run_cases):
    op, args = pad(t(4, 50))
    first, second = ({"id": name, "args": args} for name in "ab")
    both = run_cases(case_file(op, [first, second]))
    moved = run_cases(case_file(op, [second], "elsewhere/other.json"), sim_soc="950", sim_cann="8.5")
    reseeded = run_cases(case_file(op, [second]), seed=1)
    assert moved["b"].digests == both["b"].digests
    assert len({result.digests.inputs for result in (both["a"], both["b"], reseeded["b"])}) == 3


COARSE = ("ForeachAddScalarList", {"x": [t(3000)], "scalars": [1.5]})


def test_float32_warns_before_it_fails_and_a_standard_can_decide(run_one):
    ours = run_one(*COARSE, sim_fault=("coarser",))
    theirs = run_one(*COARSE, sim_fault=("coarser",), standard="single-high-precision")
    assert (ours.verdict, kinds(ours.warnings), ours.standard.name) == ("pass", ["precision"], "mixed 2026-07-15")
    assert (theirs.verdict, theirs.standard.name, theirs.standard.passed) == ("fail", "opconform", True)
    assert "single-high-precision" in theirs.findings[0].message


DROPPED = ("ConstantPadNd", {"self": t(3, dtype="int16"), "pad": [1, 1], "value": 1})


@pytest.mark.parametrize(
    ("fault", "call", "expect", "override", "verdict"),
    [
        ("coarser", COARSE, None, {"rtol": 1e-5}, "fail"),
        ("coarser", COARSE, None, {"rtol": 1e-5, "dtype": "fp16"}, "pass"),
        (
            "dropped-dtype",
            DROPPED,
            None,
            {"supported": False, "dtype": "int16", "product": "A2", "cann": ">=9.1"},
            "skip",
        ),
        ("dropped-dtype", DROPPED, None, {"supported": False, "dtype": "int16", "product": 950}, "fail"),
        ("dropped-dtype", DROPPED, None, {"supported": False, "dtype": "int16", "cann": "<9.1"}, "fail"),
        (
            "replication-shape-unchecked",
            WRONG_OUT,
            {"status": "per-contract"},
            {"rule": "output shape", "outcome": "unsettled"},
            "skip",
        ),
        ("drift", WRONG_OUT, {"status": "per-contract"}, {"rule": "output shape", "status": 561002}, "fail"),
        ("tail-unwritten", UNALIGNED, None, {"ignore": "never_written"}, "pass"),
        ("tail-unwritten", UNALIGNED, None, {"ignore": "values"}, "fail"),
    ],
)
def test_overrides(run_one, fault, call, expect, override, verdict):
    result = run_one(*call, expect, {"overrides": [{**override, "reason": "why"}]}, sim_fault=(fault,))
    assert result.verdict == verdict


def test_overrides_in_pyproject_are_recorded(tmp_path, case_file, opconform):
    (tmp_path / "pyproject.toml").write_text(
        '[[tool.opconform.overrides]]\nop = "ReplicationPad*"\nignore = "never_written"\nreason = "ticket 7"\n'
    )
    path = case_file(UNALIGNED[0], [{"id": "c", "args": UNALIGNED[1]}])
    run = opconform("run", path, "--sim-fault=tail-unwritten")
    assert run.code == 0
    assert run.results["cases/c"]["overrides"] == [run.info["overrides"][0]["reason"]] == ["ticket 7"]
    assert "never_written" not in run.results["cases/c"]["checks"]


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ({"rtol": 0.1}, 'needs a "reason"'),
        ({"reason": "r"}, "changes nothing"),
        ({"reason": "r", "rule": "rnak", "outcome": "disputed"}, 'Did you mean "rank"'),
        ({"reason": "r", "rtol": 0.1, "product": "A7"}, "unknown product"),
    ],
)
def test_a_bad_override_is_refused(run_one, override, complaint):
    with pytest.raises(ValueError, match=complaint):
        run_one(*UNALIGNED, file={"overrides": [override]})


@pytest.mark.parametrize(
    ("fault", "call", "override", "basis"),
    [
        ("exp-high", ("Exp", {"self": t(64, dtype="float16")}), {"rtol": 0.5}, "excused"),
        ("drift", ("Exp", {"self": t(64, dtype="float16")}), {"rtol": 0.5}, "values"),
        ("replication-double-through-float", pad(t(4, 64, dtype="float64")), {"rtol": 0.01}, "excused"),
        ("exp-high", ("Exp", {"self": t(64, dtype="float16")}), {"ignore": "values"}, "excused"),
        ("dropped-dtype", DROPPED, {"ignore": "status"}, None),
    ],
)
def test_a_pass_that_only_an_override_gives_says_so(run_one, tmp_path, fault, call, override, basis):
    options = {"file": {"overrides": [{**override, "reason": "why"}]}, "sim_fault": (fault,)}
    options |= {"no_cache": False, "cache_dir": str(tmp_path / "cache")}
    cold, warm = run_one(*call, **options), run_one(*call, **options)
    assert basis_of(cold) == basis_of(warm) == basis
