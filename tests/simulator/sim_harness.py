"""A small ctypes caller of the simulator's libraries, independent of the project's own binding."""

import ctypes as c
import faulthandler
import functools
import inspect
import os
import pickle
import signal
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np

from opconform import simulator

BF16 = np.dtype(ml_dtypes.bfloat16)
NAMES = "float32 float16 int8 int32 uint8 - int16 uint16 uint32 int64 uint64 float64 bool - - - complex64 complex128"
CODES = {np.dtype(name): code for code, name in enumerate(NAMES.split()) if name != "-"} | {BF16: 27}
GUARD = 512
P, SIZE = c.c_void_p, c.c_size_t


@dataclass
class T:
    """A tensor: a view of `storage`, whose elements are replaced by the device's after a launch."""

    storage: np.ndarray
    shape: tuple = None
    strides: tuple = None
    offset: int = 0
    format: int = 2
    storage_shape: tuple = None
    code: int = None
    around: bytes = field(default=b"", repr=False)  # the guard bands, after a launch

    def __post_init__(self):
        self.storage = np.array(self.storage, order="C")
        self.shape = self.storage.shape if self.shape is None else tuple(self.shape)
        self.storage_shape = self.storage.shape if self.storage_shape is None else self.storage_shape

    @property
    def values(self):
        strides = self.strides and [stride * self.storage.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self.storage.dtype, self.storage, self.offset * self.storage.itemsize, strides)


@dataclass
class S:
    """A scalar."""

    value: object
    dtype: object = None
    code: int = None


@dataclass
class Outcome:
    plan: int
    launch: int = 0
    sync: int = 0
    workspace: int = 0
    workspace_overrun: bool = False
    message: str = field(default="", compare=False)

    @property
    def status(self):
        return self.plan or self.launch or self.sync


def zeros(*shape, dtype="float32", **options):
    return T(np.zeros(shape, dtype), **options)


def int64s(values):
    return (c.c_int64 * len(values))(*values)


class Cann:
    def __init__(self, root):
        self.root = Path(root)
        self.rt = c.CDLL(str(self.root / "lib64/libascendcl.so"))
        # By path and in order, so that LD_LIBRARY_PATH cannot bring in a real CANN. The last leads to them all.
        for name in ("nnopbase", "opapi_math", "opapi_nn"):
            self.lib = c.CDLL(str(self.root / f"lib64/lib{name}.so"))
        for kind in ("Tensor", "Scalar", "IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList"):
            getattr(self.lib, f"aclCreate{kind}").restype = P
        self.rt.aclGetRecentErrMsg.restype = self.rt.aclrtGetSocName.restype = c.c_char_p
        self.stream = P()

    def start(self, device=0):
        assert self.rt.aclInit(None) == 0
        assert self.rt.aclrtSetDevice(device) == 0, self.message()
        assert self.rt.aclrtCreateStream(c.byref(self.stream)) == 0
        return self

    def stop(self):
        self.rt.aclrtDestroyStreamForce(self.stream)
        self.rt.aclFinalize()

    def message(self):
        return (self.rt.aclGetRecentErrMsg() or b"").decode()

    def malloc(self, size):
        pointer = P()
        assert self.rt.aclrtMalloc(c.byref(pointer), SIZE(size), 0) == 0, self.message()
        return pointer

    def upload(self, data):
        pointer = self.malloc(len(data))
        assert self.rt.aclrtMemcpy(pointer, SIZE(len(data)), data, SIZE(len(data)), 1) == 0, self.message()
        return pointer

    def download(self, pointer, size):
        data = c.create_string_buffer(size)
        assert self.rt.aclrtMemcpy(data, SIZE(size), pointer, SIZE(size), 2) == 0, self.message()
        return data.raw

    def tensor(self, tensor, address):
        code = CODES[tensor.storage.dtype] if tensor.code is None else tensor.code
        shape, storage = tensor.shape, tensor.storage_shape
        view = (int64s(shape), SIZE(len(shape)), code, int64s(tensor.strides) if tensor.strides else None)
        rest = (c.c_int64(tensor.offset), tensor.format, int64s(storage), SIZE(len(storage)), address)
        return P(self.lib.aclCreateTensor(*view, *rest))

    def scalar(self, scalar):
        value = np.array(scalar.value, scalar.dtype)
        return P(self.lib.aclCreateScalar(value.tobytes(), CODES[value.dtype] if scalar.code is None else scalar.code))

    def convert(self, argument, placed):
        """The C value of an argument, and the kind of handle that it is."""
        if isinstance(argument, T):
            if id(argument) not in placed:
                guard = b"\xa5" * GUARD
                placed[id(argument)] = argument, self.upload(guard + argument.storage.tobytes() + guard)
            return self.tensor(argument, P(placed[id(argument)][1].value + GUARD)), "Tensor"
        if isinstance(argument, S):
            return self.scalar(argument), "Scalar"
        if not isinstance(argument, list):
            return argument, None
        if argument and isinstance(argument[0], T | S):
            members = [self.convert(member, placed) for member in argument]
            kind, items = members[0][1] + "List", (P * len(members))(*(handle for handle, _ in members))
        elif argument and isinstance(argument[0], bool | float):
            kind, item = ("BoolArray", c.c_bool) if isinstance(argument[0], bool) else ("FloatArray", c.c_float)
            items = (item * len(argument))(*argument)
        else:
            kind, items = "IntArray", int64s(argument)
        return P(getattr(self.lib, f"aclCreate{kind}")(items, SIZE(len(argument)))), kind

    def plan(self, op, *handles):
        size, executor = c.c_uint64(), P()
        status = getattr(self.lib, f"aclnn{op}GetWorkspaceSize")(*handles, c.byref(size), c.byref(executor))
        return status, size.value, executor

    def launch(self, op, executor, workspace=None, size=0):
        return getattr(self.lib, f"aclnn{op}")(workspace, SIZE(size), executor, self.stream)

    def dims(self, getter, tensor):
        dims, count = c.POINTER(c.c_int64)(), c.c_uint64()
        assert getattr(self.lib, getter)(tensor, c.byref(dims), c.byref(count)) == 0
        result = tuple(dims[: count.value])
        self.lib._ZdaPv(dims)
        return result

    def call(self, op, *arguments, launch=True, timeout=-1):
        """Both phases, with every handle and allocation released afterwards."""
        placed = {}
        converted = [self.convert(argument, placed) for argument in arguments]
        status, size, executor = self.plan(op, *(value for value, _ in converted))
        outcome = Outcome(status, workspace=size)
        if not status and not launch:
            assert self.lib.aclDestroyAclOpExecutor(executor) == 0
        elif not status:
            workspace = self.upload(b"\xa5" * (size + GUARD))
            outcome.launch = self.launch(op, executor, workspace if size else None, size)
            outcome.sync = self.rt.aclrtSynchronizeStreamWithTimeout(self.stream, timeout)
            if not outcome.status:
                outcome.workspace_overrun = self.download(workspace, size + GUARD)[size:] != b"\xa5" * GUARD
                for tensor, pointer in placed.values():
                    data = self.download(pointer, tensor.storage.nbytes + 2 * GUARD)
                    tensor.storage = np.frombuffer(data[GUARD:-GUARD], tensor.storage.dtype).reshape(
                        tensor.storage.shape
                    )
                    tensor.around = data[:GUARD] + data[-GUARD:]
            self.rt.aclrtFree(workspace)
        outcome.message = self.message()
        for argument, (value, kind) in zip(arguments, converted, strict=True):
            if kind == "Tensor":
                argument.shape = self.dims("aclGetViewShape", value)
            if kind:
                assert getattr(self.lib, f"aclDestroy{kind}")(value) == 0
        for _, pointer in placed.values():
            assert self.rt.aclrtFree(pointer) == 0
        return outcome


class Killed(Exception):
    """The child ended with the signal in `args[0]`."""


def in_child(function, soc="A2", cann="9.1", faults=(), env=None, start=True, package=simulator):
    """`function(Cann)` in a forked child, since a process can load only one install. Returns what it returns."""
    variables = package.environment(soc, cann, faults) | (env or {})
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about other tests' threads, which the child never needs
        child = os.fork()
    if not child:
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            for name in [name for name in os.environ if name.startswith(("OPCONFORM_SIM_", "ASCEND_"))]:
                del os.environ[name]
            os.environ.update(variables)
            library = Cann(variables["ASCEND_HOME_PATH"])
            answer = None, function(library.start() if start else library)
            library.stop()
        except BaseException:
            answer = traceback.format_exc(), None
        finally:
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(answer, pipe)
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        data = pipe.read()
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        raise Killed(os.WTERMSIG(status))
    error, result = pickle.loads(data)
    assert error is None, error
    return result


def simulated(**options):
    """Runs a test in a child, with a `Cann` as its first argument."""

    def decorate(test):
        @functools.wraps(test)
        def wrapper(**fixtures):
            in_child(lambda cann: test(cann, **fixtures), **options)

        signature = inspect.signature(test)
        wrapper.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
        return wrapper

    return decorate
