"""What the standards in the `tolerance` of a TTK plug-in mean. docs/ttk.md says where we differ from TTK."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import FLOAT32, FLOAT64, Array, DType
from . import whole
from .atk import Accuracy, MereMareOfRounded
from .cann import DoubleBenchmark, MixedTolerance, Standard

_MIXED, _RELATIVE, _CROSS, _BINARY, _QUANT = "mix_tolerance", "stat_rel_err", "cross_check", "binary_equal", "quant"
_CLOSE, _REQUANT = "isclose", "requant"
_SYNONYMS = {"mixed": _MIXED, "bin": _BINARY, "binary": _BINARY, "close": _CLOSE}
# The options of each standard that a plug-in may name, with the arguments that they are for our classes.
_OPTIONS: dict[str, dict[str, str]] = {
    _MIXED: {"rtol": "rtol", "atol": "atol", "required_matched_ratio": "matched_share", "max_abs_error_limit": "cap"},
    _RELATIVE: {"threshold": "threshold"},
    _CROSS: {ratio: ratio for ratio in ("mare_ratio", "mere_ratio", "rmse_ratio")},
    **{name: {} for name in (_BINARY, _QUANT, _CLOSE, _REQUANT)},
}
_LEVELS = ("L0", "L1", "L2")
_REQUANT_SHARE = 0.001


class Closeness(NamedTuple):
    """The tolerances in a row."""

    rtol: float = 1e-4
    share: float = 1e-4  # of the elements, which may be outside
    atol: float = 1e-8


class Rule(NamedTuple):
    standard: str
    arguments: tuple[tuple[str, Any], ...] = ()


class TtkAccuracy(Accuracy, frozen=True):
    """A standard for each dtype among a case's outputs. Make one with `ttk_accuracy`."""

    rules: tuple[tuple[DType, Rule], ...] = ()
    closeness: Closeness = Closeness()

    @property
    def is_known(self) -> bool:
        return True

    @property
    def is_tolerance(self) -> bool:
        return any(rule.standard in (_MIXED, _RELATIVE, _CLOSE) for _, rule in self.rules)

    @property
    def is_double(self) -> bool:
        return any(rule.standard == _CROSS for _, rule in self.rules)

    @property
    def widens_golden(self) -> bool:
        """Whether TTK computes the golden from inputs of a wider dtype."""
        return any(rule.standard in (_MIXED, _CROSS) for _, rule in self.rules)

    def _rule(self, dtype: DType) -> Rule:
        """`pre_compare` may have made a result of another dtype."""
        return dict(self.rules).get(dtype) or _rule_for(dtype, {})

    def whole_output_test(self, dtype: DType) -> whole.Test | None:
        tests: dict[str, whole.Test] = {
            _BINARY: whole.same_bits,
            _QUANT: whole.within_one,
            _REQUANT: _neighbouring_codes,
            _CLOSE: partial(_close, self.closeness),
        }
        return tests.get(self._rule(dtype).standard)

    def standard(self, dtype: DType) -> Standard | None:
        name, arguments = self._rule(dtype)
        limits_of = FLOAT32 if dtype is FLOAT64 else dtype
        if name == _MIXED:
            return MixedTolerance(limits_of, **dict(arguments))
        if name == _RELATIVE:
            return MereMareOfRounded(limits_of, **dict(arguments))
        return DoubleBenchmark(limits_of, **dict(arguments)) if name == _CROSS else None


def ttk_accuracy(tolerance: Any, dtypes: Iterable[DType], closeness: Closeness) -> TtkAccuracy:
    """For outputs of these dtypes. Raises ValueError where `tolerance` is not as TTK wants it."""
    tolerance = tolerance or {}
    if not isinstance(tolerance, Mapping) or not all(isinstance(one, Mapping | None) for one in tolerance.values()):
        raise ValueError("expected a dict such as {'float16': {'standard': 'stat_rel_err'}}")
    rules = {dtype: _rule_for(dtype, tolerance.get(dtype.name) or {}) for dtype in dtypes}
    names = " and ".join(dict.fromkeys(rule.standard for rule in rules.values()))
    return TtkAccuracy(f"TTK's {names or _MIXED}", rules=tuple(rules.items()), closeness=closeness)


def _rule_for(dtype: DType, options: Mapping[str, Any]) -> Rule:
    named = str(options.get("standard") or _MIXED).lower()
    named = _SYNONYMS.get(named, named)
    if named not in _OPTIONS:
        raise ValueError(f'{dtype} has the unknown standard "{named}". The standards are {", ".join(_OPTIONS)}.')
    if named == _QUANT and dtype.name not in ("int4", "int8"):
        raise ValueError(f"{_QUANT} is only for int4 and int8, and not for {dtype}")
    if named in (_BINARY, _QUANT):
        return Rule(named)
    if dtype.kind == "complex":
        return Rule(_CLOSE)
    if dtype.name == "hifloat8":
        return Rule(_REQUANT)
    if not dtype.is_inexact or dtype.bits < 8 or dtype.name == "float8_e8m0":
        return Rule(_BINARY)
    return Rule(named, tuple(_arguments(named, options).items()))


def _arguments(standard: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if standard == _MIXED and options.get("threshold") is not None:
        raise ValueError(f'"threshold" is an option of {_RELATIVE}, and the standard is {_MIXED}')
    arguments = {ours: _limit(key, options) for key, ours in _OPTIONS[standard].items() if options.get(key) is not None}
    if "cap" in arguments:
        arguments["ulps"] = 0.0  # a cap of the plug-in's own holds for results of any size
    if standard == _CROSS:
        level = options.get("level") or "L1"
        if level not in _LEVELS:
            raise ValueError(f'the level "{level}" is none of {", ".join(_LEVELS)}')
        arguments["level"] = _LEVELS.index(level)
    return arguments


def _limit(key: str, options: Mapping[str, Any]) -> float:
    limit = options[key]
    if not isinstance(limit, int | float | np.number) or not limit >= 0:
        raise ValueError(f'"{key}" must be a number from 0 up, and is {limit!r}')
    return float(limit)


def _close(limits: Closeness, dtype: DType, actual: Array, expected: Array) -> whole.Objection | None:
    found, due = dtype.decode(actual), dtype.decode(expected)
    wrong = ~np.isclose(found, due, limits.rtol, limits.atol, equal_nan=True)
    return _beyond_share(wrong, limits.share, f"are outside rtol {limits.rtol:g} and atol {limits.atol:g}")


def _neighbouring_codes(dtype: DType, actual: Array, expected: Array) -> whole.Objection | None:
    found, due = (side.view(np.int8).astype(np.int16) for side in (actual, expected))
    return _beyond_share(np.abs(found - due) > 1, _REQUANT_SHARE, "are more than one code apart")


def _beyond_share(wrong: Array, share: float, how: str) -> whole.Objection | None:
    count = int(np.count_nonzero(wrong))
    if count <= share * len(wrong):
        return None
    return whole.Objection(f"{count:,} of {len(wrong):,} elements {how}, and {share:.2%} may be", wrong)
