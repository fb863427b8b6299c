"""Explanations that look only at what the bad elements hold, and at what was due there.

Each takes the evidence of one output, or of the members of one list, and is verified on every bad element.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....golden.compare import same_bits
from ....golden.conversion import readings
from ....golden.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, Array, DType
from ...staging import Staged
from .evidence import CHANCE, Claim, Evidence
from .spread import chunks

Test = Callable[[Array, DType], Array]


def words_of(bits: Array) -> Array:
    """One comparable word for each element, so that a NaN equals itself."""
    return bits.view(f"V{bits.itemsize}" if bits.itemsize > 8 else f"u{bits.itemsize}")


def _pairs(evidence: Sequence[Evidence]) -> Iterator[tuple[Array, Array]]:
    """The actual and the expected bits of the bad elements."""
    for one in evidence:
        for part in chunks(len(one.bad)):
            if (bad := one.bad[part]).any():
                yield one.actual[part][bad], one.golden[part][bad]


def _parts(bits: Array, dtype: DType) -> Array:
    return dtype.part.decode(np.ascontiguousarray(bits).view(dtype.part.storage))


def sign_of_zero(evidence: Sequence[Evidence]) -> Claim | None:
    dtype, signs = evidence[0].dtype, set()
    if not dtype.is_inexact:
        return None
    for actual, expected in _pairs(evidence):
        one, other = _parts(actual, dtype), _parts(expected, dtype)
        flipped = (one == 0) & (other == 0) & (np.signbit(one) != np.signbit(other))
        same = (one == other) | (np.isnan(one) & np.isnan(other))
        if not same.all() or not flipped.reshape(len(actual), -1).any(axis=1).all():
            return None
        signs.update(np.unique(np.signbit(one[flipped])).tolist())
    words = "is wrong only in the sign of zero"
    if signs == {True}:
        words += ": -0 in place of +0"
    elif signs == {False}:
        words += ": +0 in place of -0"
    return Claim("sign_of_zero", words)


def true_as_two(evidence: Sequence[Evidence]) -> Claim | None:
    """A kernel that adds bools as bytes, and does not limit the sum."""
    staged, dtype = evidence[0].staged, evidence[0].dtype
    inputs = staged.call.members(*staged.op.input_tensors) if staged else []
    if not inputs or any(tensor.dtype is not BOOL for tensor in inputs):
        return None
    for actual, expected in _pairs(evidence):
        if (dtype.decode(actual) != 2).any() or (dtype.decode(expected) != 1).any():
            return None
    return Claim("true_as_two", "holds 2 where true is due, as if bools were added as integers")


def narrower(dtype: DType) -> list[DType]:
    """The float types that cannot hold every value of this one, the finest first."""
    if dtype.is_minifloat or dtype.kind == "bool":
        return []
    own = dtype.part
    return [via for via in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16) if via.bits <= own.bits and via is not own]


def through(values: Array, via: DType) -> Array:
    return via.decode(via.encode(values))


def _is_rounded(actual: Array, expected: Array, dtype: DType, via: DType, exact: bool) -> Array:
    rounded = through(expected, via)
    if not dtype.is_inexact:
        # What becomes of a value that rounds out of the integer's range differs from chip to chip.
        beyond = rounded.astype(np.float64) >= float(dtype.limits[1] + 1)
        return np.where(beyond, np.isin(actual, dtype.limits), rounded.astype(actual.dtype) == actual)
    found = (dtype.part.decode(dtype.part.encode(rounded)) == actual) | (np.isnan(actual) & np.isnan(expected))
    if exact:
        return found
    # A result with an error of its own may fall on the other side of a tie.
    step = np.abs(actual.astype(np.float64) - expected) / np.abs(expected)
    return found | ((through(actual, via) == actual) & (step <= via.epsilon * 0.51) & (via.bits < dtype.part.bits))


def rounded_through(evidence: Sequence[Evidence]) -> Claim | None:
    dtype, exact = evidence[0].dtype, evidence[0].exact
    for via in narrower(dtype):
        # Zeros and infinities come of many faults, so some ordinary value must have been rounded too.
        ordinary = False
        for actual, expected in _pairs(evidence):
            one, other = _parts(actual, dtype), _parts(expected, dtype)
            if not _is_rounded(one, other, dtype, via, exact).all():
                break
            ordinary = ordinary or bool((np.isfinite(one) & (one != 0) & (one != other)).any())
        else:
            if ordinary:
                return Claim("rounded_through", f"is rounded through {via}")
    return None


def _subnormal(values: Array, dtype: DType) -> Array:
    return (values != 0) & (np.abs(values) < dtype.smallest_normal)


_SPECIAL: dict[str, Test] = {
    "NaN": lambda values, dtype: np.isnan(values),
    "infinite": lambda values, dtype: np.isinf(values),
    "subnormal": _subnormal,
    "NaN or infinite": lambda values, dtype: ~np.isfinite(values),
    "zero": lambda values, dtype: values == 0,
    "zero or subnormal": lambda values, dtype: np.abs(values) < dtype.smallest_normal,
}
_SPECIAL_INTEGERS: dict[str, Test] = {"at a limit of its dtype": lambda values, dtype: np.isin(values, dtype.limits)}
# Each bad element's own operand in some tensor, given the evidence and a stretch of the output.
Operand = Callable[[Evidence, slice], tuple[Array, DType]]


def _operand(staged: Staged, name: str) -> Operand:
    def read(one: Evidence, part: slice) -> tuple[Array, DType]:
        slot = (name, one.slot[1]) if (name, one.slot[1]) in staged.inputs else (name, None)
        bits = np.broadcast_to(staged.inputs[slot], one.shape)
        flat = bits.reshape(-1)[part] if bits.flags.c_contiguous else bits.flat[part]
        return flat, staged.tensors[slot].dtype

    return read


def _elementwise_inputs(staged: Staged | None) -> dict[str, Operand]:
    """Only elementwise operators have an input at each position."""
    if staged is None or staged.op.shape is not None or staged.op.precision == "accumulates":
        return {}
    op = staged.op
    unread = op.in_place if op.overwrites else ()
    names = [name for name in op.input_tensors if staged.call.members(name) and name not in unread]
    return {name: _operand(staged, name) for name in names}


def _operands(first: Evidence) -> dict[str, list[Operand]]:
    """Each source of special values, by its wording."""
    inputs = _elementwise_inputs(first.staged)
    sources = {f"the input is {{}} ({name})": [operand] for name, operand in inputs.items()}
    sources["the right value is {}"] = [lambda one, part: (one.golden[part], one.dtype)]
    if len(inputs) > 1:
        sources["an input is {}"] = list(inputs.values())
    return sources


def _special_tests(dtype: DType) -> dict[str, Test]:
    if dtype.is_inexact:
        return _SPECIAL
    return _SPECIAL_INTEGERS if dtype.kind == "int" else {}


def _special_mask(one: Evidence, part: slice, operands: list[Operand], name: str) -> Array:
    special = np.zeros(len(one.bad[part]), bool)
    for operand in operands:
        bits, dtype = operand(one, part)
        if test := _special_tests(dtype).get(name):
            special |= test(_parts(bits, dtype), dtype.part).reshape(len(special), -1).any(axis=1)
    return special


def _special_count(evidence: Sequence[Evidence], operands: list[Operand], name: str) -> int | None:
    """How many elements are special in this way, provided that every bad one is."""
    total = 0
    for one in evidence:
        # The few elements from the first bad one on rule most classes out at once.
        start = int(one.bad.argmax())
        sample = slice(start, start + 64)
        if (one.bad[sample] & ~_special_mask(one, sample, operands, name)).any():
            return None
        for part in chunks(len(one.bad)):
            special = _special_mask(one, part, operands, name)
            if (one.bad[part] & ~special).any():
                return None
            total += int(np.count_nonzero(special))
    return total


def special_values(evidence: Sequence[Evidence], alone: bool = False) -> Claim | None:
    """With `alone`, where all elements are both special and bad, so that there is nothing to set them against."""
    size, count = sum(len(one.bad) for one in evidence), sum(int(np.count_nonzero(one.bad)) for one in evidence)
    if alone != (count == size):
        return None
    for name in (*_SPECIAL, *_SPECIAL_INTEGERS):
        for wording, operands in _operands(evidence[0]).items():
            # A fill with zeros, or with an integer's limit, is too common to be a cause.
            is_common = name.startswith("zero") or name in _SPECIAL_INTEGERS
            if is_common and (alone or "input" not in wording):
                continue
            try:
                special = _special_count(evidence, operands, name)
            except (KeyError, ValueError):
                continue  # the input does not line up with the output
            if special == count or (special and (special / size) ** count < CHANCE):
                words = "everywhere, and everywhere" if alone else "only where"
                return Claim("only_special_values", f"is wrong {words} {wording.format(name)}")
    return None


def _one_value(arrays: Iterator[Array]) -> Array | None:
    value = None
    for bits in arrays:
        value = bits[:1] if value is None else value
        if (words_of(bits) != words_of(value)).any():
            return None
    return value


def _shown(bits: Array, dtype: DType) -> str:
    return str(dtype.decode(bits)[0])


def constant(one: Evidence, count: int) -> Claim | None:
    """Needs no golden. Junk in some places is often all alike, so only a tensor that is all alike has the pattern."""
    parts = list(chunks(len(one.bad)))
    held = _one_value(one.actual[part][one.bad[part]] for part in parts if one.bad[part].any())
    # Among a few bools, or a pair of bytes, that is no news.
    if held is None or one.dtype.kind == "bool" or 2.0 ** (-one.dtype.bits * (count - 1)) > CHANCE:
        return None
    repeats = one.second is None or all(same_bits(one.actual[part], one.second[part]) for part in parts)
    if repeats and _one_value(one.actual[part] for part in parts) is not None:
        return Claim("constant", f"holds {_shown(held, one.dtype)} everywhere")
    return Claim("other", f"holds {_shown(held, one.dtype)} in every wrong element")


def replaced_value(evidence: Sequence[Evidence]) -> Claim | None:
    """One value stands wherever the value of a scalar argument is due, and nothing else is wrong."""
    dtype, staged = evidence[0].dtype, evidence[0].staged
    if staged is None:
        return None
    due = _one_value(expected for _, expected in _pairs(evidence))
    held = None if due is None else _one_value(actual for actual, _ in _pairs(evidence))
    if due is None or held is None:
        return None
    scalars = [value for scalar in staged.call.members(*staged.op.scalars) for value in readings(scalar.value, dtype)]
    value = dtype.decode(due)[0].item()
    if not any(scalar == value or (scalar != scalar and value != value) for scalar in scalars):
        return None
    for one in evidence:
        for part in chunks(len(one.bad)):
            # Random data of a narrow type holds that value here and there too.
            spared = np.count_nonzero((words_of(one.golden[part]) == words_of(due)) & ~one.bad[part])
            if spared > (part.stop - part.start) * 2.0 ** -min(dtype.bits - 2, 9):
                return None
    return Claim("constant", f"holds {_shown(held, dtype)} in place of {_shown(due, dtype)}")
