"""Stands in for the "npu" device while executors prepare their inputs. Those tensors stay on the host."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....golden.tensors import torch
from ..messages import NEEDS_NPU, TroubleError

_SETTINGS = ("set_compile_mode", "set_device", "set_option", "synchronize", "empty_cache", "init")


def needs_npu(what: str) -> TroubleError:
    message = f"the executor computes with {what}, which needs an NPU in its own process"
    return TroubleError("not_supported", message, NEEDS_NPU)


def _on_host(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


class HostAsNpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is torch.device and args and args[0] == "npu":
            args = ["cpu"]
        return func(*map(_on_host, args), **{key: _on_host(value) for key, value in (kwargs or {}).items()})


def _to_npu(movable: Any, *arguments: Any, **options: Any) -> Any:
    """Outside `HostAsNpu` this fails, since a golden that is computed on an NPU may have no equal on the CPU."""
    return movable.to("npu")


def pack_int4(weight: torch.Tensor, inner_k_tiles: int = 0) -> torch.Tensor:
    """Eight values to an int32 along the last dimension, the first in the lowest bits."""
    if weight.dtype != torch.int32 or weight.shape[-1] % 8:
        raise ValueError("npu_convert_weight_to_int4pack takes int32, with a last dimension that is a multiple of 8")
    nibbles = (weight.contiguous() & 0xF).to(torch.uint8)
    return (nibbles[..., ::2] | nibbles[..., 1::2] << 4).contiguous().view(torch.int32)


def device_functions() -> dict[str, Any]:
    """Of `torch.npu`."""
    torch.Tensor.npu = torch.nn.Module.npu = _to_npu  # type: ignore[attr-defined]
    torch.Tensor.is_npu = False  # type: ignore[attr-defined]
    return {
        **dict.fromkeys((*_SETTINGS, "manual_seed", "manual_seed_all"), lambda *arguments, **options: None),
        "is_available": lambda: False,
        "device_count": lambda: 0,
        "current_device": lambda: 0,
    }
