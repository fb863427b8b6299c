"""A user's executors, whose torch calls go wrong in each known way. The first tensor's length chooses the way."""

import dataclasses
import os
import sys

import torch

from opconform.executors.contract.registry import define, find_operator

ROUTES = {}


def route(function):
    ROUTES[100 + len(ROUTES)] = function
    return function


def redefine(name, torch_call):
    op = find_operator(name)
    contract = {field.name: getattr(op, field.name) for field in dataclasses.fields(op) if field.init}
    define(**contract | {"torch_call": torch_call})


@route
def honest(self, max, out):
    return torch.clamp_max(self, max, out=out)


@route
def own_output(self, max, out):
    return torch.clamp_max(self, max)


@route
def copied_output(self, max, out):
    return out.copy_(torch.clamp_max(self, max))


@route
def no_npu_kernel(self, max, out):
    return torch.special.bessel_j0(self, out=out)


@route
def fallback_inside_kernel(self, max, out):
    """The simulator has no aclnnLogit, so torch_npu computes it on the CPU."""
    torch.logit(self)
    return on_the_host(self, max, out)


@route
def on_the_host(self, max, out):
    return torch.clamp_max(self.cpu(), max.cpu()).to(self.device)


@route
def result_on_the_host(self, max, out):
    return torch.clamp_max(self, max).cpu()


@route
def narrowed(self, max, out):
    """What `.double()` gives on an NPU."""
    return torch.clamp_max(self, max, out=torch.empty_like(out, dtype=torch.float32))


@route
def recycled(self, max, out):
    """Launches the operator, and returns a block that it did not write."""
    result = torch.empty_like(out)
    if not getattr(recycled, "primed", False):
        recycled.primed = True
        return torch.clamp_max(self, max, out=result)
    torch.clamp_max(self, max)
    return result


@route
def other_shape(self, max, out):
    return torch.clamp_max(self, max).view(1, -1)


@route
def resized(self, max, out):
    return torch.clamp_max(self[:-1], max[:-1], out=out)


@route
def input_changed(self, max, out):
    torch.clamp_max(self, max, out=out)
    max.fill_(0)


@route
def private_format(self, max, out):
    blocked = sys.modules["torch_npu"].empty_with_format((32, 32), dtype=self.dtype, device=self.device, acl_format=29)
    torch.clamp_max(blocked, blocked)
    return on_the_host(self, max, out)


@route
def jit(self, max, out):
    torch.npu.set_compile_mode(jit_compile=True)
    return torch.clamp_max(self, max, out=out)


@route
def too_many_results(self, max, out):
    return torch.clamp_max(self, max), torch.clamp_max(self, max)


@route
def kernel_raises(self, max, out):
    raise RuntimeError("the launch failed")


@route
def slip(self, max, out):
    return ROUTES["no such route"]


@route
def torch_dies(self, max, out):
    os.abort()


LENGTHS = {function.__name__: length for length, function in ROUTES.items()}

if __name__.startswith("opconform_plugin"):
    redefine("aclnnClampMaxTensor", lambda self, max, out: ROUTES.get(self.numel(), honest)(self, max, out))
