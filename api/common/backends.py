"""The ways of calling an operator. Code asks a back end's record what it is like, and never compares its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class BackendInfo:
    name: str
    # The class that makes the calls, as "module:Class" under runner/device. Only a device process imports it.
    caller: str | None
    needs_cann: bool
    through_torch: bool = False  # calls are made by each contract's torch call
    package: str | None = None  # what must be installed besides torch
    # For the device process. These replace the user's settings, and None removes one.
    environment: Mapping[str, str | None] = field(default_factory=dict, compare=False)

    @property
    def launches(self) -> bool:
        return self.caller is not None

    @property
    def takes_device(self) -> bool:
        """Whether torch's own kernels run, on the device that --device names."""
        return self.launches and not self.needs_cann


ACLNN = BackendInfo("aclnn", "aclnn:Aclnn", needs_cann=True)
TORCH_NPU = BackendInfo(
    "torch_npu",
    "torch_ascend:TorchNpu",
    needs_cann=True,
    through_torch=True,
    package="torch_npu",
    # Each closes a way to a false pass.
    environment={
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
        # After an error the task queue drops every later launch without a word.
        "ASCEND_LAUNCH_BLOCKING": "1",
        "TASK_QUEUE_ENABLE": "0",
        # The older operator interface, and the CPU, raise instead of standing in.
        "ACL_OP_INIT_MODE": "2",
        "TORCH_NPU_FALLBACK_CPU_DISABLE": "1",
        # Only the default allocator's free blocks can be poisoned.
        "PYTORCH_NPU_ALLOC_CONF": None,
        "PYTORCH_ALLOC_CONF": None,
        "PYTORCH_NO_NPU_MEMORY_CACHING": None,
    },
)
TORCH = BackendInfo("torch", "torch_backend:Torch", needs_cann=False, through_torch=True)
# That of `opconform check`.
GOLDENS_ONLY = BackendInfo("none", None, needs_cann=False)

BACKENDS = {backend.name: backend for backend in (ACLNN, TORCH_NPU, TORCH, GOLDENS_ONLY)}


def backend_named(name: str) -> BackendInfo:
    """A run of a later release may name one that is not known here, and must still open."""
    return BACKENDS.get(name) or BackendInfo(name, caller="", needs_cann=True)
