"""Dtypes that a suite registers, with classes of its own that make their values."""

import enum
from types import SimpleNamespace
from typing import Any

from ....cases.atk.inputs import Descriptor
from ....golden.tensors import torch
from ..messages import TroubleError
from .registry import Registry

DATATYPE_REGISTRY = Registry()


class TorchDtype(enum.Enum):
    FP64, FP32, FP16, BF16 = torch.float64, torch.float32, torch.float16, torch.bfloat16
    INT64, INT32, INT16, INT8 = torch.int64, torch.int32, torch.int16, torch.int8
    UINT8, BOOL = torch.uint8, torch.bool
    COMPLEX64, COMPLEX128 = torch.complex64, torch.complex128

    @classmethod
    def get(cls, name: str) -> Any:
        return cls[name.upper()].value


class BaseDataType:
    def __init__(self, input_config: Any) -> None:
        self.config = input_config

    def gen_data(self) -> Any:
        raise TroubleError("not_supported", f"{type(self).__name__} leaves gen_data to ATK's own code")

    def get_data(self, data: Any) -> Any:
        return data


class BaseDataTypeTensor(BaseDataType):
    def gen_data(self) -> Any:
        make = getattr(self, "gen_nonbound_tensor_data", super().gen_data)
        return make()


def made_by_suite(member: Descriptor) -> Any:
    name = str(member.dtype)
    if name not in DATATYPE_REGISTRY:
        raise TroubleError("not_supported", f'the executor did not get as far as registering the dtype "{name}"')
    maker = DATATYPE_REGISTRY[name](SimpleNamespace(**{"name": None, "shape": None, **member.written}))
    return maker.get_data(maker.gen_data())
