import platform
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.common.cores import use_threads
from opconform.golden import errors, measuring
from opconform.golden.compare import Comparison, Piece
from opconform.golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from opconform.golden.errors import BLOCK, Errors, Totals
from opconform.golden.measuring.compiled import CompiledPasses, compile_passes
from opconform.golden.measuring.plain import LANES, Passes
from opconform.golden.tolerance import tolerance_for

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
GOLDENS = {FLOAT16: F32, BFLOAT16: F32, FLOAT32: F64, FLOAT64: F64}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-42, 65504.0, 3e38]


def outcome(dtype, actual, golden, scale):
    comparison = Comparison(dtype, len(actual), tolerance_for(dtype), Totals())
    comparison.add(actual, Piece(0, golden, scale))
    wrong = None if comparison.bad is None else comparison.bad.tobytes()
    return repr((comparison.totals, comparison.tight_used, comparison.worst)), wrong


def drawn(dtype, length, seed, size, specials, error):
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        golden = (random.normal(size=length) * size).astype(GOLDENS[dtype])
        golden[random.integers(length, size=specials)] = random.choice(SPECIAL, specials)
        actual = golden * (1 + error * random.normal(size=length))
        actual[random.integers(length, size=specials // 2)] = random.choice(SPECIAL, specials // 2)
        return dtype.encode(actual), golden


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    dtype=st.sampled_from(list(GOLDENS)),
    length=st.sampled_from([1, 7, LANES - 1, LANES, LANES + 1, 5000, BLOCK + 300]),
    seed=st.integers(0, 99),
    size=st.sampled_from([1e-30, 1e-5, 0.3, 5, 1e25]),
    specials=st.sampled_from([0, 1, 6]),
    error=st.sampled_from([0, 1e-4, 1e-2]),
    scale_dtype=st.sampled_from([None, F32, F64]),
)
def test_a_node_with_no_compiler_gets_the_same_bits(dtype, length, seed, size, specials, error, scale_dtype):
    actual, golden = drawn(dtype, length, seed, size, specials, error)
    scale = None if scale_dtype is None else (np.linspace(0, 3, length) * size).astype(scale_dtype)
    assert isinstance(measuring.passes_for(F32, golden.dtype, F32), CompiledPasses)
    compiled = outcome(dtype, actual, golden, scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(errors, "passes_for", lambda actual, golden, working: Passes(working))
        assert outcome(dtype, actual, golden, scale) == compiled


@pytest.mark.parametrize("variables", [{"CC": "no-such-compiler"}, {"CC": "false"}, {"XDG_CACHE_HOME": "/dev/null"}])
def test_numpy_serves_where_the_loop_cannot_be_built(variables, monkeypatch, tmp_path):
    for name, value in ({"XDG_CACHE_HOME": str(tmp_path)} | variables).items():
        monkeypatch.setenv(name, value)
    assert type(measuring.passes_for.__wrapped__(F32, F32, F32)) is Passes


def test_the_figures_are_those_of_their_definitions():
    found = Errors(np.float32([1.5, -4, 0.25, 0.5]), np.float64([1, -5, 0, 0.25]), FLOAT16)
    assert (found.squares, found.golden_squares) == (1.375, 26.0625)
    assert (found.max_abs, found.max_rel, found.max_balance) == (1, 1, 0.5)
    assert found.balance_sum == pytest.approx(0.5 + 0.2 + 0.25 + 0.25)
    assert found.mare == pytest.approx(0.25 / 1e-7)
    assert found.max_ulp == 0.25 / 2**-24


@pytest.mark.parametrize("exact", [False, True])
def test_no_figure_depends_on_the_number_of_cores(exact):
    actual, golden = drawn(FLOAT16, 140 * BLOCK + 5, seed=1, size=2, specials=0, error=0)
    expected = actual.copy() if exact else golden
    actual[-1] ^= 0x4000

    def compared(threads):
        use_threads(threads)
        comparison = Comparison(FLOAT16, len(actual), None if exact else tolerance_for(FLOAT16), Totals())
        comparison.add(actual, Piece(0, expected))
        return comparison.totals

    several = compared(3)
    assert several == compared(1)
    assert several.mismatches == 1


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("aarch64-linux-gnu-gcc"), reason="no cross gcc")
def test_on_aarch64_the_loop_has_vectors_and_no_fused_multiply_add(tmp_path):
    library = compile_passes(["aarch64-linux-gnu-gcc", "-Wall", "-Werror"], tmp_path, F32, F64, F32)
    code = subprocess.run(["aarch64-linux-gnu-objdump", "-d", library], check=True, capture_output=True, text=True)
    assert "fdiv\tv" in code.stdout
    assert "fmla" not in code.stdout and "fmadd" not in code.stdout
