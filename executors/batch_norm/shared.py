"""What batch normalisation and its gradients have in common: channels, rules and forms."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from .. import (
    BEFORE_THE_950,
    PRODUCTS,
    Call,
    Channels,
    Contract,
    Form,
    Rule,
    Shape,
    as_image,
    free,
)

SAVED = ("saveMean", "saveInvstd")
RUNNING = ("runningMean", "runningVar")


def other_dims(x: torch.Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def per_channel(values: torch.Tensor | None, x: torch.Tensor, absent: float) -> torch.Tensor:
    """One value for each channel, in a shape that broadcasts to `x`."""
    values = torch.full(x.shape[1:2], absent) if values is None else values
    return values.double().view(1, x.shape[1], *[1] * (x.dim() - 2))


def channels_of(c: Call) -> int:
    return c.input.shape[-1 if c.input.is_channels_last else 1]


def values_a_channel(shape: Shape) -> int:
    return shape[0] * math.prod(shape[2:])


def as_outputs(whole: Any, *others: torch.Tensor) -> tuple[Any, ...]:
    return (whole, *(values.flatten() for values in others))


def misfit(*names: str) -> Callable[[Call], bool]:
    return lambda c: any(tensor.shape != (channels_of(c),) for tensor in c.members(*names))


def _form(channels: int | None, sides: int, given: Sequence[str], own: dict[str, Any], shape: Shape) -> Any:
    """With no channels, the shape under test is taken as it is, or as one channel if each would have one element."""
    channels = channels and free(channels)
    image = shape if channels is None else as_image(shape, channels, (1,) * max(sides, 1))
    if image is None:
        return None
    if channels is not None and not sides:
        image = (image[0] * image[2], channels)
    elif values_a_channel(image) == 1:
        image = (1, 1, math.prod(image))
    of_input = {name: image for name in ("input", "gradOut") if name in given}
    arguments = dict.fromkeys(given, image[1:2]) | of_input | own
    if 0 in image:
        arguments |= {name: image[1:2] for name in SAVED if name in own}  # CANN fills them without looking
    return arguments


def norm_forms(given: Sequence[str], inference: dict[str, Any], **more: dict[str, Any]) -> dict[str, Form]:
    """From 64 channels, A2 and A3 have another kernel."""
    shapes = {"images": (5, 2), "many-channels": (67, 2), "as-it-is": (None, 1), "sequences": (64, 1)}
    shapes |= {"features": (33, 0), "volumes": (16, 3)}
    owns = {"": {"training": True}, "-inference": {"training": False} | inference}
    table = {label + kind: (*image, own) for kind, own in owns.items() for label, image in shapes.items()}
    table |= {label.replace("_", "-"): (7, 2, {"training": True} | own) for label, own in more.items()}
    return {label: partial(_form, channels, sides, given, own) for label, (channels, sides, own) in table.items()}


def _route(form: Form, sizes: Channels) -> dict[str, Any]:
    """Each of the form's tensors is an image, or has a value for each channel."""
    given = form((3, 4, 11)) or {}
    shapes = {name: value for name, value in given.items() if isinstance(value, tuple)}
    return given | {name: sizes.image if len(shape) > 1 else sizes.image[1:2] for name, shape in shapes.items()}


NORMALISATION: Contract = {
    "routes": {Channels: _route},
    "precision": "accumulates",
    "ranks": (2, 8),
    "tagged": True,
    "flushes": PRODUCTS,
    "deterministic": False,
    "rules": [
        Rule("channels first", lambda c: c.input.is_channels_last, "unsettled", on=BEFORE_THE_950),
        Rule("one value a channel", misfit("weight", *RUNNING)),
    ],
}


def is_lenient(c: Call) -> bool:
    """Before the 950, the source looks for the channels of any format in the second dimension."""
    return c.input.is_channels_last or any(not tensor.size for tensor in c.members("input", "gradOut"))


def has_odd_format(c: Call) -> bool:
    tags = {2: ("ND", "NC"), 3: ("NCL",), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}
    tensors = [tensor for tensor in c.args.values() if hasattr(tensor, "format")]
    return any(tensor.format not in tags.get(tensor.rank, ("ND",)) for tensor in tensors)


def is_saved_oddly(c: Call) -> bool:
    return misfit(*SAVED)(c)
