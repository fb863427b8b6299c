"""The layouts of attention's tensors, which are spelt with a letter for each dimension.

B is the batch, N the heads, S the tokens and D the size of a head. H is N times D, and T the tokens of all sequences.
"""

from typing import NamedTuple

import torch

from ... import Shape


class Extents(NamedTuple):
    """A layout with T counts as a batch of one."""

    batch: int
    heads: int
    tokens: int
    width: int


def extents_of(shape: Shape, layout: str, heads: int) -> Extents:
    """`heads` is needed only to split H. Raises ValueError for a shape of another rank."""
    sizes = dict(zip(layout.replace("T", "S"), shape, strict=True))
    if "H" in sizes:
        sizes |= {"N": heads, "D": sizes["H"] // heads}
    return Extents(sizes.get("B", 1), sizes["N"], sizes["S"], sizes["D"])


def shape_in(layout: str, extents: Extents) -> Shape:
    sizes = dict(zip("BNSD", extents, strict=True)) | {"T": extents.tokens, "H": extents.heads * extents.width}
    return tuple(sizes[letter] for letter in layout)


def as_bnsd(tensor: torch.Tensor, layout: str, heads: int) -> torch.Tensor:
    """A view."""
    if layout.endswith("H"):
        tensor, layout = tensor.unflatten(-1, (heads, tensor.shape[-1] // heads)), layout.replace("H", "ND")
    if "T" in layout:
        tensor, layout = tensor[None], "B" + layout.replace("T", "S")
    return tensor.permute([layout.index(letter) for letter in "BNSD"])


def zeros_in(layout: str, extents: Extents, like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A new tensor, and its view as BNSD."""
    tensor = like.new_zeros(shape_in(layout, extents))
    return tensor, as_bnsd(tensor, layout, extents.heads)
