"""The tables of sizes that an operator's `routes` turn into arguments."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from ....executors.contract.operator import Form, Operator
from ....executors.contract.routes import Channels, Convolution, Lookup, Pooling, Product, Route
from ....golden.layout import Shape
from ..building import Args
from ..recipe import cheap_forms
from . import images, products
from .design import Cell, Group, shape_label
from .lengths import shapes_in

# A table, with its indexed axis in brackets, and the number of indices. Kernels sort or cache up to 1,024, 2,048 or
# 8,192 indices at a time, and choose by the bytes of a slice, by whether the table fits the buffer, and by crowding.
_LOOKUPS = """
    [7]x64:4100 [2]x768:521 [300]x3:70001 [131]x4096:97 [97]x4099:163 [4100]x128:2051 [2051]x200:8200 [32000]x33:1031
    [70001]x8:300 [66001]x5:66001 [151936]x4:9000 [5]x33001:9 [3]x70001:5 [49]x8200:83 [1031]x1:16400 [521]x1031:521
    [300007]:70001 [50]:300007 [4100]:2051 83x[4099]:1031 2051x[64]:8 4100x[33]:130 66001x[3]:2 3x[70001]:33001
    41x[32000]:1 97x[300]:4100 9x[50257]:50 41x[33]x130:67 3x[4100]x16:2051 4100x[5]x7:3 5x[7]x8200:9 83x[300]x3:1031
    2x8x[257]x128:33 [32000]x1024:4096 [1024]x4096:4096
"""
# An image, and a number of groups. Kernels hold up to 4,096 or 8,192 values of a channel whole, and split the batch or
# the plane above that, and have templates for few channels, for short planes and for over 4,096 channels.
_CHANNELS = """
    2x64x56x56:32 8x96x28x28:32 32x130x7x7:2 4x520x14x14:8 2x2048x7x7:32 1x320x32x32:32 3x3x224x224:1 1x2x521x1031:2
    2x6x181x183:3 83x64x33:4 41x3x4099:3 3x83x4099:83 2x41x8200:1 130x67x64:67 2051x12x9:4 4100x33x2:3 66001x2x3:2
    2x4100x17:41 2x66002x2:33001 4100x130:2 97x4099:1 70001x5:5 33x16400:16 2x16x9x17x19:4 9x70x1x1:7 521x16x4x4:16
    32x256x56x56:32 2x128x256x256:32
"""
_LOOKUP_SPEND, _CHANNELS_SPEND = 500_000, 900_000


def groups(op: Operator) -> Iterator[Group]:
    for kind, route in op.routes.items():
        cells = [
            Cell(label, weight, _unstated_shape(sizes), cheap_forms(op), partial(_arguments, route, sizes))
            for label, weight, sizes in _table(kind, kind is Product and op.ranks[0] > 2)
        ]
        if kind is Product:
            yield Group(
                "product",
                cells,
                products.SPEND,
                products.TURNS,
                heavy=products.HEAVY,
                heaviest=products.HEAVIEST,
                layouts=products.layouts,
            )
        elif kind in (Convolution, Pooling):
            yield Group(
                kind.__name__.lower(), cells, period=3 if op.precision == "moves" else 1, heaviest=images.HEAVIEST
            )
        elif kind is Lookup:
            yield Group("lookup", cells, _LOOKUP_SPEND, 1 if op.precision == "moves" else 2)
        else:
            yield Group("channels", cells, _CHANNELS_SPEND, 2)


def _unstated_shape(sizes: Any) -> Shape:
    if isinstance(sizes, Product):
        return (*sizes.left_batch, sizes.m, sizes.k)
    return sizes.table if isinstance(sizes, Lookup) else sizes.image


def _arguments(route: Route, sizes: Any, form: Form) -> Args | None:
    try:
        return route(form, sizes)
    except IndexError:
        return None  # the form needs more dimensions


@cache
def _table(kind: type, is_batched: bool) -> Sequence[tuple[str, int, Any]]:
    """Each entry's label, weight and sizes."""
    tables: dict[type, Callable[[], Iterator[tuple[str, int, Any]]]] = {
        Product: partial(products.table, is_batched),
        Convolution: images.convolutions,
        Pooling: images.poolings,
        Lookup: _lookups,
        Channels: _channels,
    }
    return list(tables[kind]())


def _lookups() -> Iterator[tuple[str, int, Lookup]]:
    for entry in _LOOKUPS.split():
        text, indices = entry.split(":")
        [table] = shapes_in(text.replace("[", "").replace("]", ""))
        lookup = Lookup(table, text[: text.index("[")].count("x"), int(indices))
        label = f"{shape_label(table)}.axis{lookup.axis}.by{indices}"
        yield label, max(math.prod(table), math.prod(lookup.selected)), lookup


def _channels() -> Iterator[tuple[str, int, Channels]]:
    for entry in _CHANNELS.split():
        text, count = entry.split(":")
        [image] = shapes_in(text)
        yield f"{text}.g{count}", math.prod(image), Channels(image, int(count))
