"""One suite for ATK's npu back end. Each case's note names a function here, which serves both of ATK's nodes."""

import ctypes
import time
from pathlib import Path

import torch
import torch_npu
from atk.configs.results_config import AccuracyConfig
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi
from atk.tasks.post_process import ACCURACY_REGISTRY
from atk.tasks.post_process.base_compare import BaseAccuracyCompare


@register("by_name")
class ByName(BaseApi):
    def __call__(self, input_data, with_output=False):
        x, *others = input_data.kwargs.values()
        assert x.device == torch.device("cpu" if self.device == "cpu" else f"npu:{self.device_id}")
        Path(self.task_result.get_output_dir(), "note").write_text(self.device)
        return globals()[self.case_config.note](x, *others)


@ACCURACY_REGISTRY.register("no_gradients")
class NoGradients(BaseAccuracyCompare):
    def compute_accuracy_result(self, local_output, remote_output, data_file):
        return AccuracyConfig(result="grad" not in data_file and torch.allclose(local_output, remote_output))


@ACCURACY_REGISTRY.register("with_options")
class WithOptions(BaseAccuracyCompare):
    def __init__(self, case_config, **options):
        super().__init__(case_config, **options)
        self.limit = options["limit"]

    def compute_accuracy_result(self, local_output, remote_output, data_file):
        _, golden_folder = self.remote_manager.get_local_and_remote_dir()
        assert Path(golden_folder, "note").read_text() == "cpu"
        return AccuracyConfig(result=bool((local_output - remote_output).abs().max() <= self.limit))


@ACCURACY_REGISTRY.register("whole_case")
class WholeCase(BaseAccuracyCompare):
    def compute_accuracy_result(self, local_output, remote_output, data_file):
        return AccuracyConfig(result=True)

    def precision_compare_for_case(self, main_node, remote_node):
        return [AccuracyConfig(result=False)]


def exp(x):
    return torch.exp(x)


def from_marker(x):
    return torch.exp(torch.linspace(-1, 1, 40).half().to(x.device))


def two_results(x):
    return torch.neg(x), torch.exp(x).cpu().numpy()


def fused(x):
    if x.is_cpu:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
    return torch_npu.npu_rms_norm(x, torch.ones(x.shape[-1], device=x.device), 1e-6)[0]


def in_place(x):
    torch._foreach_add_([x], [1.0])
    return x


def by_sibling(x):
    import sibling

    return sibling.call(x)


def through_ctypes(x):
    if x.is_cpu:
        return -x
    meta, operators = ctypes.CDLL("libnnopbase.so"), ctypes.CDLL("libopapi.so")
    meta.aclCreateTensor.restype = pointer = ctypes.c_void_p
    out, size, executor = torch.empty_like(x), ctypes.c_uint64(), pointer()

    def described(tensor):
        dims, one = (ctypes.c_int64 * 1)(tensor.numel()), ctypes.c_uint64(1)
        strides, offset, address = (ctypes.c_int64 * 1)(1), ctypes.c_int64(0), pointer(tensor.data_ptr())
        return pointer(meta.aclCreateTensor(dims, one, 0, strides, offset, 2, dims, one, address))

    assert not operators.aclnnNegGetWorkspaceSize(described(x), described(out), *map(ctypes.byref, (size, executor)))
    workspace = torch.empty(size.value, dtype=torch.uint8, device=x.device)
    assert not operators.aclnnNeg(
        pointer(workspace.data_ptr()), size, executor, pointer(torch.npu.current_stream().npu_stream)
    )
    return out


def only_copies(x):
    return torch.exp(x.t().cpu()).to(x.device)


def launches_in_vain(x):
    torch.exp(x)
    return torch.from_numpy(-x.cpu().numpy()).to(x.device)


def kernel_falls_back(x):
    return torch.logit(torch.sigmoid(x))


def torch_falls_back(x):
    return torch.digamma(torch.exp(x))


def other_values(x):
    return torch.exp(x) if x.is_cpu else torch.sigmoid(x)


def other_shape(x):
    return torch.exp(x if x.is_cpu else x[1:])


def golden_only(x):
    if x.is_cpu:
        result = torch.exp(x)
    return result


def slips(x):
    return torch.exp(x) if x.is_cpu else torch.exp(x)["first"]


def needs_package(x):
    if not x.is_cpu:
        import fused_kernels_of_ours  # noqa: F401
    return torch.exp(x)


def needs_operator(x):
    return torch.exp(x) if x.is_cpu else torch.ops.ours.exp(x)


def square(x):
    return torch.mm(x, x)


def checks_rank(x):
    if not x.is_cpu and x.dim() != 1:
        raise ValueError("x must be a vector")
    return torch.exp(x)


def product(x, y):
    return torch.exp(x) * y


class Doubled(torch.autograd.Function):
    """Its gradient is right only if the result's own is 1."""

    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return torch.ones_like(gradient) * 2


def wrong_gradient(x):
    return x * 2 if x.is_cpu else Doubled.apply(x)


def no_gradient(x):
    return torch.exp(x if x.is_cpu else x.detach())


def fill(x):
    return x.fill_(3)


def pad(x):
    return torch.nn.functional.pad(x, (2, 3), mode="replicate")


def hangs(x):
    return torch.exp(x) if x.is_cpu else time.sleep(600)
