"""The aclnn back end: CANN's two-phase C interface, through ctypes."""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from ctypes import byref, c_int32, c_uint32, c_uint64, c_void_p
from pathlib import Path

from ...common.backends import BACKENDS
from . import statuses
from .backend import Place
from .descriptors import Descriptors, argument_types
from .install import Install, driver_version
from .libraries import Libraries, c_text, check_one_install
from .operator_libraries import OperatorLibraries, Phases
from .protocol import CardError, Hello, NodeError, Reply, Request, Setup, Stop
from .stopwatch import Stopwatch

_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2
_HUGE_PAGES_FIRST = 0
_DETERMINISTIC = 0
_ALREADY_INITIALISED = 100002
_SATURATION, _INF_NAN, _UNDEFINED = 0, 1, 2
_CANN_PACKAGE = 0
_FILL_CHUNK = 1 << 20
# What torch_npu asks for. Left alone, a 910 or a 310P gives up on some kernels after 28 s.
_KERNEL_SECONDS = 547


class Aclnn:
    packs_tensors = True

    def __init__(self, setup: Setup) -> None:
        install = Install(Path(os.environ["ASCEND_HOME_PATH"]))
        self._cann = cann = Libraries(install)
        self._operators = OperatorLibraries(install, like_torch_npu=BACKENDS[setup.backend].through_torch)
        self._stream = c_void_p()
        self._stopwatch = Stopwatch(cann, self._stream)
        self._fills: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._c_types: dict[str, list[str]] = {}  # with which each operator was last called

        status = cann.aclInit(None)
        if status not in (0, _ALREADY_INITIALISED):
            raise NodeError(f"{self._failure('aclInit', status)}. Check the driver with `npu-smi info`.")
        self.hello = Hello(cards=self._count_cards(install), install=str(install.root), notes=self._operators.notes)
        self._card = setup.card % self.hello.cards

    def _count_cards(self, install: Install) -> int:
        if not self._cann.has("aclrtGetDeviceCount"):
            return 1
        cards = c_uint32(0)
        status = self._cann.aclrtGetDeviceCount(byref(cards))
        if status or not cards.value:
            cause = self._failure("aclrtGetDeviceCount", status) if status else "it counts 0 devices"
            visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
            limit = "" if visible is None else f", and ASCEND_RT_VISIBLE_DEVICES={visible}"
            raise NodeError(f"the CANN in {install.root} finds no NPU: {cause}. Check `npu-smi info`{limit}.")
        return cards.value

    def open_card(self) -> None:
        cann = self._cann
        if status := cann.aclrtSetDevice(self._card):
            raise CardError(self._failure("aclrtSetDevice", status))
        # Releases differ in which of the two they read.
        for setter in filter(cann.has, ("aclrtSetSysParamOpt", "aclrtCtxSetSysParamOpt")):
            getattr(cann, setter)(_DETERMINISTIC, 1)
        if cann.has("aclrtSetOpExecuteTimeOut"):
            cann.aclrtSetOpExecuteTimeOut(_KERNEL_SECONDS)
        if status := cann.aclrtCreateStream(byref(self._stream)):
            raise CardError(self._failure("aclrtCreateStream", status))
        # Starting a device loads more libraries.
        check_one_install()
        describe_install(cann, self.hello)
        cann.recent_error()

    def _failure(self, function: str, status: int) -> str:
        detail = self._cann.recent_error()
        return f"{function} returned {statuses.describe(status)}" + (f"\nCANN says: {detail}" if detail else "")

    def _stop(self, function: str, status: int, blames_operator: bool = False) -> Stop:
        message = self._failure(function, status)
        if status in statuses.OUT_OF_MEMORY:
            return Stop("out_of_memory", message, status, fatal=blames_operator)
        ours = status in statuses.SET_UP and not blames_operator
        return Stop("harness" if ours else "device_fault", message, status)

    def allocate(self, nbytes: int) -> int:
        address = c_void_p()
        if status := self._cann.aclrtMalloc(byref(address), nbytes, _HUGE_PAGES_FIRST):
            raise self._stop(f"aclrtMalloc of {nbytes:,} bytes", status)
        if not address.value:
            raise Stop("harness", "aclrtMalloc succeeded and gave no memory")
        return address.value

    def free(self, block: int) -> None:
        if status := self._cann.aclrtFree(block):
            raise self._stop("aclrtFree", status)

    # A copy of no bytes is an error before CANN 9.1.
    def write(self, block: int, offset: int, host: int, nbytes: int) -> None:
        if nbytes and (status := self._cann.aclrtMemcpy(block + offset, nbytes, host, nbytes, _HOST_TO_DEVICE)):
            raise self._stop("aclrtMemcpy", status)

    def read(self, block: int, offset: int, host: int, nbytes: int) -> None:
        if nbytes and (status := self._cann.aclrtMemcpy(host, nbytes, block + offset, nbytes, _DEVICE_TO_HOST)):
            raise self._stop("aclrtMemcpy", status)

    def fill(self, block: int, offset: int, byte: int, nbytes: int) -> None:
        if self._cann.has("aclrtMemset"):
            if nbytes and (status := self._cann.aclrtMemset(block + offset, nbytes, byte, nbytes)):
                raise self._stop("aclrtMemset", status)
            return
        if byte not in self._fills:
            self._fills[byte] = ctypes.create_string_buffer(bytes([byte]) * _FILL_CHUNK)
        for start in range(0, nbytes, _FILL_CHUNK):
            self.write(block, offset + start, ctypes.addressof(self._fills[byte]), min(_FILL_CHUNK, nbytes - start))

    def call(self, request: Request, places: Sequence[Place], workspace: Callable[[int], Place], reply: Reply) -> None:
        phases = self._operators.phases(request.op)
        if phases is None:
            raise Stop("missing", f"no library of this install has {request.op}")
        reply.library = phases.library
        if not request.arguments:
            return  # only the operator's presence was asked about
        descriptors = Descriptors(self._cann, request.buffers, [block + offset for block, offset in places])
        try:
            size, executor = self._plan(request, phases, descriptors)
            reply.status, reply.workspace = 0, size
            if request.launches:
                scratch = self._scratch(size, workspace, executor)
                self._launch(request.op, phases, scratch, size, executor, reply)
            else:
                self._discard(executor)
            reads_shapes = request.read_shapes or (request.may_reshape and self._cann.has("aclGetViewShape"))
            if reads_shapes and request.launches:
                written = [index for index, buffer in enumerate(request.buffers) if buffer.role != "input"]
                reply.shapes = {index: descriptors.shape_of(index) for index in written}
        except Stop as stop:
            if not stop.fatal:
                descriptors.destroy()
            raise
        descriptors.destroy()

    def _plan(self, request: Request, phases: Phases, descriptors: Descriptors) -> tuple[int, int | None]:
        arguments = [descriptors.marshal(c_type, value) for c_type, value in request.arguments]
        size, executor = c_uint64(0), c_void_p()
        c_types = [c_type for c_type, _ in request.arguments]
        if self._c_types.get(request.op) != c_types:
            self._c_types[request.op], phases.plan.argtypes = c_types, argument_types(request.arguments)
        self._cann.recent_error()
        status = phases.plan(*arguments, byref(size), byref(executor))
        if not status:
            return size.value, executor.value
        function = f"{request.op}GetWorkspaceSize"
        if status in statuses.OUT_OF_MEMORY | statuses.SICK_DEVICE:
            raise self._stop(function, status)
        stop = Stop("refused", self._failure(function, status), status)
        # A refused call must have queued nothing.
        self._synchronise()
        raise stop

    def _scratch(self, size: int, workspace: Callable[[int], Place], executor: int | None) -> int | None:
        """The address of the workspace."""
        if not size:
            return None
        try:
            block, offset = workspace(size)
        except Stop:
            self._discard(executor)
            raise
        return block + offset

    def _discard(self, executor: int | None) -> None:
        if executor and self._cann.has("aclDestroyAclOpExecutor"):
            self._cann.aclDestroyAclOpExecutor(executor)

    def _launch(
        self, op: str, phases: Phases, workspace: int | None, size: int, executor: int | None, reply: Reply
    ) -> None:
        self._stopwatch.mark()
        # Neither the stopwatch's trouble nor an earlier call's is to be quoted as this launch's.
        self._cann.recent_error()
        started = time.perf_counter()
        # This consumes the executor, whatever it returns.
        status = phases.launch(workspace, size, executor, self._stream)
        if statuses.is_refusal(status):
            stop = Stop("refused", self._failure(op, status), status, fatal=True)
            self._synchronise()
            raise stop
        if status:
            raise self._stop(op, status, blames_operator=True)
        self._stopwatch.mark()
        self._synchronise()
        reply.launch_seconds = time.perf_counter() - started
        if (seconds := self._stopwatch.read()) is not None:
            # Whatever else delays a launch, such as loading its kernel, only adds to the time.
            reply.kernel_seconds = seconds if reply.kernel_seconds is None else min(seconds, reply.kernel_seconds)

    def _synchronise(self) -> None:
        if status := self._cann.aclrtSynchronizeStream(self._stream):
            raise self._stop("aclrtSynchronizeStream", status, blames_operator=True)

    def close(self) -> None:
        self._stopwatch.close()
        self._cann.aclrtDestroyStream(self._stream)
        self._cann.aclrtResetDevice(self._card)
        self._cann.aclFinalize()


def describe_install(cann: Libraries, hello: Hello) -> None:
    """Needs a current device."""
    install = Install(Path(os.environ["ASCEND_HOME_PATH"]))
    if cann.has("aclrtGetSocName"):
        hello.soc = c_text(cann.aclrtGetSocName()) or None
    hello.platform = install.platform(hello.soc) if hello.soc else {}
    hello.cann = install.version() or _version_by_call(cann, b"runtime") or _version_by_number(cann)
    hello.driver = driver_version() or _version_by_call(cann, b"driver")
    hello.versions |= install.package_versions()
    mode = c_int32(_UNDEFINED)
    if cann.has("aclrtGetDeviceSatMode") and cann.aclrtGetDeviceSatMode(byref(mode)) == 0:
        hello.saturates = {_SATURATION: True, _INF_NAN: False}.get(mode.value)


def _version_by_call(cann: Libraries, package: bytes) -> str | None:
    return _text_from(cann, "aclsysGetVersionStr", package, 128)


def _version_by_number(cann: Libraries) -> str | None:
    """aclCANNPackageVersion is six arrays of characters, 512 in all, and the first is the version."""
    return _text_from(cann, "aclsysGetCANNVersion", _CANN_PACKAGE, 512)


def _text_from(cann: Libraries, function: str, subject: bytes | int, room: int) -> str | None:
    text = ctypes.create_string_buffer(room)
    if cann.has(function) and getattr(cann, function)(subject, text) == 0:
        return c_text(text.value) or None
    return None
