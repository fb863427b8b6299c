"""What the tests' programs are written in. Like torch_npu, it opens the libraries locally and asks dlsym."""

import ctypes
import math
import os
import struct
from ctypes import byref, c_int64, c_uint64, c_void_p

ROOT = os.environ["ASCEND_HOME_PATH"]
LIBRARY = ctypes.CDLL(f"{ROOT}/lib64/libopapi.so")
CUSTOM = ctypes.CDLL(f"{ROOT}/opp/vendors/acme/op_api/lib/libcust_opapi.so")
# Each with its aclDataType.
CODES = {"f": 0, "e": 1, "b": 2, "i": 3, "B": 4, "h": 6, "q": 9, "d": 11, "?": 12}


def make(name, *arguments):
    function = LIBRARY[f"aclCreate{name}"]
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def longs(values):
    return (c_int64 * len(values))(*values)


def packed(kind, values):
    return struct.pack(f"{len(values)}{kind}", *values)


def upload(kind, values):
    content, address = packed(kind, values), c_void_p()
    LIBRARY.aclrtMalloc(byref(address), c_uint64(len(content)), 0)
    LIBRARY.aclrtMemcpy(address, c_uint64(len(content)), content, c_uint64(len(content)), 1)
    return address.value


def download(kind, address, count):
    content = ctypes.create_string_buffer(struct.calcsize(kind) * count)
    assert wait() == 0
    LIBRARY.aclrtMemcpy(content, c_uint64(len(content)), c_void_p(address), c_uint64(len(content)), 2)
    return list(struct.unpack(f"{count}{kind}", content))


def view(kind, address, shape, strides=None, offset=0, storage=None, format=2):
    """`kind` is a letter of the struct module, or an aclDataType."""
    storage = shape if storage is None else storage
    steps = strides and longs(strides)
    sizes = (longs(shape), c_uint64(len(shape)), CODES.get(kind, kind), steps, c_int64(offset), format)
    return make("Tensor", *sizes, longs(storage), c_uint64(len(storage)), c_void_p(address))


def tensor(kind, values, shape=None, **more):
    return view(kind, upload(kind, values), [len(values)] if shape is None else shape, **more)


def noise(count):
    return [math.sin(index + 1) for index in range(count)]


def sequence(name, kind, values):
    return make(name, packed(kind, values), c_uint64(len(values)))


def members(name, handles):
    return sequence(name, "Q", [handle.value if handle else 0 for handle in handles])


def scalar(kind, value):
    return make("Scalar", packed(kind, [value]), CODES[kind])


def plan(op, *arguments, library=LIBRARY):
    """The executor, or None if the call is refused."""
    executor = c_void_p()
    arguments = [c_int64(each) if isinstance(each, int) else each for each in arguments]
    status = library[f"aclnn{op}GetWorkspaceSize"](*arguments, byref(c_uint64()), byref(executor))
    return None if status else executor


def launch(op, executor, library=LIBRARY):
    assert library[f"aclnn{op}"](None, c_uint64(0), executor, None) == 0


def run(op, *arguments, library=LIBRARY):
    launch(op, plan(op, *arguments, library=library), library)


def look(x=None, weight=None, mask=None, y=None, others=None):
    run("Look", x, weight, mask, y, others)


def wait():
    return LIBRARY.aclrtSynchronizeStream(None)
