"""Input data, as a pure function of a seed.

Only a bit generator's raw stream and IEEE arithmetic are used. NumPy promises that the stream never changes, and makes
no such promise for its distributions; nor does torch. So the bytes are the same on every version and machine.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from msgspec import Struct

from ..common.cores import in_order
from ..common.text import suggest
from .dtypes import BOOL, FLOAT16, INT4, Array, DType, Number
from .npy import read_bits
from .patterns import PATTERNS, SHOWN, Pattern, Stretch, pattern_bits, pattern_named

_BLOCK = 1 << 16
# Elements that one core takes at a time.
_TASK = 8 * _BLOCK
# No float type holds it, so a scalar of this value shows in which type it was added.
NEAR = 1000.3


class Uniform(Struct, frozen=True):
    """Both bounds are included for integers. Bounds beyond the dtype are moved inside it."""

    low: float
    high: float


class Normal(Struct, frozen=True):
    """The mean and the deviation are each drawn once from their range."""

    mean: tuple[float, float]
    deviation: tuple[float, float]
    bounds: tuple[float, float] | None = None  # to which the values are clipped


class Choice(Struct, frozen=True):
    values: tuple[Number, ...]


class Given(Struct, frozen=True):
    """The bits of every element, in row-major order. An expanded dimension counts as one element."""

    bits: Array


class Stored(Struct, frozen=True):
    """A .npy file, which is read when the tensor is made."""

    path: Path


class Named(Struct, frozen=True):
    """One of `CLASSES`, or of the classes in patterns.py."""

    name: str


class Following(Struct, frozen=True):
    """Whatever the operator's contract gives this tensor in this call."""


Data = Uniform | Normal | Choice | Given | Stored | Named | Following
FOLLOWING = Following()
ORDINARY_DATA = Named("ordinary")
Filler = Callable[["Stream", Array], None]


class Stream:
    def __init__(self, key: str) -> None:
        self._generator = np.random.SFC64(xxhash.xxh3_64_intdigest(key.encode()))

    def draw(self, count: int, width: int) -> Array:
        """`count` random integers of `width` bytes."""
        return self._generator.random_raw(-(-count * width // 8)).view(f"<u{width}")[:count]

    def between(self, low: float, high: float) -> float:
        share = int(self.draw(1, 4)[0]) / 2**32
        return low * (1 - share) + high * share


@dataclass(frozen=True)
class _Mapping:
    """A filler that makes each element of one random integer of `width` bytes, and of nothing else."""

    width: int
    convert: Callable[[Array, Array], object]

    def __call__(self, stream: Stream, out: Array) -> None:
        self.convert(stream.draw(len(out), self.width), out)

    def on_all_cores(self, stream: Stream, out: Array) -> None:
        """The stream is drawn in order, so the bits are the same."""

        def convert(task: tuple[Array, Array]) -> None:
            random, part = task
            with np.errstate(all="ignore"):
                for start in range(0, len(part), _BLOCK):
                    self.convert(random[start : start + _BLOCK], part[start : start + _BLOCK])

        parts = (out[start : start + _TASK] for start in range(0, len(out), _TASK))
        for _ in in_order(convert, ((stream.draw(len(part), self.width), part) for part in parts)):
            pass


def generate(data: Data, dtype: DType, key: str, out: Array, shape: tuple[int, ...] = ()) -> None:
    """Fill the one-dimensional array of bits `out`. Some classes of values follow the `shape` that it stands for."""
    if isinstance(data, Given):
        out[:] = data.bits
        return
    if isinstance(data, Stored):
        out[:] = read_bits(data.path, dtype).reshape(-1)
        return
    if dtype.kind == "complex":
        if isinstance(data, Choice):
            out[:] = dtype.encode(data.values).take(Stream(key).draw(len(out), 2) % len(data.values))
            return
        dtype, out = dtype.part, out.view(dtype.part.storage)
        shape = (*shape[:-1], 2 * shape[-1]) if shape else ()
    stream = Stream(key)
    if isinstance(data, Named) and (pattern := pattern_named(data.name)):
        _fill_with_pattern(pattern, dtype, shape or out.shape, stream, out)
        return
    with np.errstate(all="ignore"):
        fill = _filler(data, dtype, stream, len(out))
        if isinstance(fill, _Mapping) and len(out) > _TASK:
            fill.on_all_cores(stream, out)
        else:
            for start in range(0, len(out), _BLOCK):
                fill(stream, out[start : start + _BLOCK])
    if dtype is INT4:
        out &= 0xF


def _fill_with_pattern(pattern: Pattern, dtype: DType, shape: tuple[int, ...], stream: Stream, out: Array) -> None:
    width = max(dtype.itemsize, 4)

    def fractions(count: int) -> Array:
        return _fractions(stream.draw(count, width))

    for start in range(0, len(out), _BLOCK):
        count = min(_BLOCK, len(out) - start)
        out[start : start + count] = pattern_bits(
            pattern, Stretch(dtype, shape, start, count, partial(fractions, count))
        )


def is_class(name: str) -> bool:
    return name in CLASSES or pattern_named(name) is not None


def unknown_class(name: str) -> str:
    hint = suggest(name, [*CLASSES, *PATTERNS]) or f" The classes are {', '.join([*CLASSES, *SHOWN])} and the like."
    return f'unknown class of values "{name}".{hint}'


def sample(data: Data, dtype: DType, key: str) -> Number:
    bits = np.empty(1, dtype.storage)
    generate(data, dtype, key, bits)
    return dtype.round(dtype.decode(bits)[0].item())


def _filler(data: Data, dtype: DType, stream: Stream, count: int) -> Filler:
    if isinstance(data, Named):
        return CLASSES[data.name](dtype, count)
    if isinstance(data, Choice):
        return _choice(encode_exactly(data.values, dtype))
    if isinstance(data, Normal):
        return _normal(stream.between(*data.mean), stream.between(*data.deviation), data.bounds, dtype, count)
    assert isinstance(data, Uniform)
    return _uniform(data.low, data.high, dtype, count)


def encode_exactly(values: Any, dtype: DType) -> Array:
    """Encode Python numbers without taking 64-bit integers through a float."""
    return dtype.encode(np.array(values, dtype.numpy if dtype.kind == "int" else None))


def _choice(bits: Array) -> Filler:
    def fill(stream: Stream, out: Array) -> None:
        out[:] = bits[0] if len(bits) == 1 else bits.take(stream.draw(len(out), 2) % np.uint32(len(bits)))

    return fill


def _mapped(to_values: Callable[[Array], Array], dtype: DType, count: int) -> Filler:
    """Turn random integers into values. Narrow types need 16 random bits, and a table then does the arithmetic."""
    width = max(dtype.itemsize, 2)
    if width == 2 and count > 2 * _BLOCK:
        table = dtype.encode(to_values(np.arange(1 << 16, dtype=np.uint16)))
        return _Mapping(width, lambda random, out: table.take(random, out=out, mode="wrap"))

    def compute(random: Array, out: Array) -> None:
        out[:] = dtype.encode(to_values(random))

    return _Mapping(width, compute)


def _fractions(random: Array) -> Array:
    """Values in [0, 1). Signed integers convert to floats much faster than unsigned ones."""
    if random.itemsize == 8:
        return (random >> np.uint64(11)).view(np.int64) * 2.0**-53
    return random.astype(np.float64) * 2.0 ** (-8 * random.itemsize)


def _uniform(low: float, high: float, dtype: DType, count: int) -> Filler:
    lowest, highest = dtype.limits
    low, high = (max(lowest, min(bound, highest)) for bound in (low, high))
    if not dtype.is_inexact:
        return _integers(math.ceil(low), max(math.ceil(low), math.floor(high)), dtype)
    if low == high:
        return _choice(dtype.encode([low]))

    def to_values(random: Array) -> Array:
        values = _fractions(random)
        if math.isinf(high - low):
            return low * (1 - values) + high * values
        values *= high - low
        values += low
        return values

    return _mapped(to_values, dtype, count)


def _integers(low: int, high: int, dtype: DType) -> Filler:
    span = high - low + 1
    start = dtype.storage.type(low % 2 ** (8 * dtype.itemsize))

    def convert(random: Array, out: Array) -> None:
        steps: Array
        if random.itemsize == 2:
            steps = random.astype(np.uint32)
            steps *= np.uint32(span)
            steps >>= np.uint32(16)
        else:
            steps = random if span == 2**64 else random % np.uint64(span)
        np.add(steps, start, out=out, dtype=out.dtype, casting="unsafe")

    return _Mapping(2 if span <= 1 << 10 else 8, convert)


@cache
def _normal_quantiles() -> Array:
    """Rounded far above the last bit, in which C libraries' logarithms may differ."""
    quantile = statistics.NormalDist().inv_cdf
    return np.round(np.array([quantile((step + 0.5) / (_BLOCK + 1)) for step in range(_BLOCK + 1)]) * 2**20) / 2**20


def _normal(mean: float, deviation: float, bounds: tuple[float, float] | None, dtype: DType, count: int) -> Filler:
    quantiles = _normal_quantiles()
    low, high = dtype.limits
    if bounds is not None:
        low, high = (max(low, min(bound, high)) for bound in bounds)
    # The largest 64-bit integer is not a float, and the nearest float lies beyond it.
    high = high if float(high) <= high else math.nextafter(float(high), 0)

    def to_values(random: Array) -> Array:
        position = _fractions(random) * _BLOCK
        step = position.astype(np.intp)
        below = quantiles.take(step)
        values = (below + (quantiles.take(step + 1) - below) * (position - step)) * deviation + mean
        if dtype is BOOL and bounds is None:
            return values > mean
        if not dtype.is_inexact and bounds is not None:
            values = np.rint(values)
        return np.clip(values, float(low), float(high))

    return _mapped(to_values, dtype, count)


def _ordinary(dtype: DType, count: int, low: int = -1, high: int = 1) -> Filler:
    if dtype.is_minifloat:
        return _full(dtype, count)
    reach = 5 if dtype.is_inexact else 100
    return _uniform(low * reach, high * reach, dtype, count)


def _full(dtype: DType, count: int) -> Filler:
    """Random bits, so floats spread evenly over the exponents. They stay finite."""
    if dtype is BOOL:
        return _integers(0, 1, dtype)
    if dtype.is_minifloat:
        codes = np.arange(2**dtype.bits, dtype=np.uint8)
        return _choice(codes[np.isfinite(dtype.decode(codes))])
    infinity = dtype.encode([math.inf])[0] if dtype.is_inexact else None

    def fill(stream: Stream, out: Array) -> None:
        out[:] = stream.draw(len(out), dtype.itemsize)
        if infinity is not None:
            # Clearing the exponent's top bit makes an infinity or a NaN finite.
            out[out & infinity == infinity] ^= dtype.storage.type(1 << (dtype.bits - 2))

    return fill


def _sprinkled(values: Callable[[DType], list[Any]]) -> Callable[[DType, int], Filler]:
    """Ordinary data in which half the elements are special, the first and the last among them."""

    def make(dtype: DType, count: int) -> Filler:
        ordinary, special = _ordinary(dtype, count), encode_exactly(values(dtype), dtype)

        def fill(stream: Stream, out: Array) -> None:
            ordinary(stream, out)
            picks = stream.draw(len(out), 2) % np.uint16(2 * len(special))
            picks[[0, -1]] %= np.uint16(len(special))
            np.copyto(out, special.take(picks, mode="wrap"), where=picks < len(special))

        return fill

    return make


def extremes(dtype: DType) -> list[Any]:
    """The finite values at which types end, or at which narrower types stop being exact."""
    low, high = dtype.limits
    if not dtype.is_inexact:
        near = [2**power + step for power in (7, 8, 11, 15, 16, 24, 31, 32, 53) for step in (-1, 1)]
        return [v for v in (low, high, low + 1, high - 1, 0, -1, *near, *(-v for v in near)) if low <= v <= high]
    half_max = FLOAT16.limits[1]
    sizes = [high, 0.0, dtype.smallest, dtype.smallest_normal, dtype.smallest_normal - dtype.smallest]
    sizes += [1 + dtype.epsilon, half_max, half_max + 16, 2049.0, 2.0**24 + 1, 0.5, 1.5, 2.5]
    return [sign * size for size in sizes if size <= high for sign in (1, -1)]


def _near(dtype: DType, count: int) -> Filler:
    """Within a few steps of one magnitude, with either sign: sums cancel and comparisons tie."""
    centre = min(NEAR, dtype.limits[1] / 2)
    step = dtype.epsilon * 2 ** math.frexp(centre)[1] / 2 if dtype.is_inexact else 1
    values = [sign * (centre + steps * step) for steps in range(-2, 3) for sign in (1, -1)]
    low, high = dtype.limits
    inside = [v if dtype.is_inexact else int(v) for v in values if low <= v <= high]
    return _choice(encode_exactly(inside, dtype))


def _tiny(dtype: DType, count: int) -> Filler:
    reach = 2 * dtype.smallest_normal if dtype.is_inexact else 2
    return _uniform(-reach, reach, dtype, count)


def _nonfinite(dtype: DType) -> list[Any]:
    return [math.nan, math.inf, -math.inf] if dtype.is_inexact else list(dtype.limits)


CLASSES: dict[str, Callable[[DType, int], Filler]] = {
    "ordinary": _ordinary,
    "full": _full,
    "extremes": _sprinkled(extremes),
    "nonfinite": _sprinkled(_nonfinite),
    "zeros": lambda dtype, count: _choice(encode_exactly([0.0, -0.0] if dtype.is_inexact else [0], dtype)),
    "tiny": _tiny,
    "near": _near,
    "positive": lambda dtype, count: _ordinary(dtype, count, low=0),
    "negative": lambda dtype, count: _ordinary(dtype, count, high=0),
}
