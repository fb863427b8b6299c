"""The sizes of matrix products, and the layouts of their factors.

The cube works on blocks of 128 x 256 and fractals of 16. Kernels split K among cores from 1,000 on and within a core
from 27,392, keep one small factor whole, convert rows that are unaligned or over 65,535 long beforehand, multiply
elementwise where a size is 1, and load several small matrices of a batch at once.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ....executors.contract.operator import Operator
from ....executors.contract.routes import Product
from ..building import Recipe
from ..recipe import in_turn
from .design import Operands, Turn, shape_label
from .lengths import shapes_in

SPEND, TURNS, HEAVY, HEAVIEST = 1_800_000, 4, 5_500_000, 7_000_000
# So many multiplications cost as much as an element of a tensor.
_PRODUCTS_AN_ELEMENT = 250
# Small, aligned and unaligned, for each of M, K and N. Every three of them meet.
_CLASSES = ((7, 256, 301), (9, 128, 263), (5, 256, 277))
# M x K x N
_MATRICES = {
    "a size of 1": """
        1x4096x256 1x1031x300 300x1x277 2051x1x16 521x1031x1 128x4096x1 1x70001x1 70001x16x1 1x1x4100 9x263x1
    """,
    "long K": """
        16x4096x16 33x4099x17 128x8192x64 3x11008x48 130x16400x9 16x27392x32 17x28001x33 3x66001x2 16x65536x16
        2x300007x2 130x27400x33 24x33001x80
    """,
    "long M": "4112x32x16 4100x64x16 10300x33x7 12288x16x80 4099x130x33 66001x3x2 65552x16x16 16400x256x40",
    "long N": "16x64x4096 7x33x4100 7x33x10300 33x130x4099 2x3x66001 16x16x65552 8x256x7168 1x33x32000",
    "two long": "1031x17x1100 1536x64x1024 1031x1100x9 1024x1536x32 5x1100x1031 16x4096x512 400x1537x390 300x16x4100",
    "all long": "640x512x768 777x531x650 1100x260x1300",
    "of models": "1x4096x4096 16x4096x11008 512x4096x4096 2048x1024x3584 4096x7168x256 8x896x151936 1024x27400x1024",
}
# The batches of the two factors, and then M x K x N. A dash is no batch.
_BATCHES = """
    3:3:130x64x277 12:12:197x64x197 12:12:97x97x64 41:41:16x16x16 83:83:33x17x9 97:97:32x128x48 300:300:7x9x5
    1600:1600:16x8x16 2051:2051:3x33x2 66001:66001:2x3x2 32:32:1x128x521 32:32:1x521x128 130:130:33x1x17 97:97:33x65x1
    521:521:1x130x1 2:2:9x28001x5 3:3:16x4096x32 2:2:66001x3x2 2:2:2x3x66001 2:2:300x520x400 1:1:301x263x277
    83:1:33x65x17 1:83:33x65x17 5:1:256x128x256 1:5:130x263x277 300:1:1x64x48 1:300:16x32x16
    41:-:33x130x77 3x5:-:128x256x64 -:41:33x130x77 -:3x5:16x64x128 2x12:2x12:67x64x67 2x1:1x41:17x33x9
    4x2x4:4x2x1:33x64x48 3x1x5:1x7x5:16x16x32 2x3x1x5:2x1x4x1:9x17x7 7:3x1:130x33x65 64:64:512x128x512
    -:-:130x7700x141 41:1:2x256x520 1:41:520x256x2 1x1:41x1:9x17x7 2x41x1:2x1x1:16x16x16 1x3:41x3:7x9x5
"""
_TRANSPOSED = ((False, False), (False, True), (True, False), (True, True))
_SLICES = ("row_gaps", "swapped", "offset", "row_gaps", "expanded")


def table(is_batched: bool = False) -> Iterator[tuple[str, int, Product]]:
    """If the operator `is_batched`, single matrices get a batch of two."""
    found = [Product(*sizes) for sizes in itertools.product(*_CLASSES)]
    found += [Product(m, k, n) for text in _MATRICES.values() for m, k, n in shapes_in(text)]
    if is_batched:
        found = [product._replace(left_batch=(2,), right_batch=(2,)) for product in found]
    for entry in _BATCHES.split():
        left, right, (m, k, n) = (() if part == "-" else shapes_in(part)[0] for part in entry.split(":"))
        found.append(Product(m, k, n, left, right))
    return ((_label(product), _weight(product), product) for product in found)


def _label(product: Product) -> str:
    m, k, n, left, right = product
    return f"{shape_label((*left, m, k))}.by.{shape_label((*right, k, n))}"


def _weight(product: Product) -> int:
    """A light product still has a fixed cost."""
    m, k, n, left, right = product
    results = math.prod(np.broadcast_shapes(left, right)) * m * n
    factors = math.prod(left) * m * k + math.prod(right) * k * n
    return 100_000 + factors + results + results * k // _PRODUCTS_AN_ELEMENT


def layouts(op: Operator, operands: Operands, turn: Turn) -> Recipe:
    """Four turns transpose the factors in every way. One that is not transposed is sometimes a slice."""
    factors = list(operands)[:2]
    sides = zip(factors, in_turn(_TRANSPOSED, turn.step), strict=False)
    recipe = {f"layout:{name}": "transposed" for name, is_transposed in sides if is_transposed}
    if turn.chance % 3 == 0:
        recipe.setdefault(f"layout:{in_turn(factors, turn.chance >> 4)}", in_turn(_SLICES, turn.chance >> 8))
    return recipe
