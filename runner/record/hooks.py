"""The functions that the preloaded library intercepts: a fixed few, and both phases of every operator of an install."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...executors.contract.prototype import PHASE_ONE, Prototype, parse_prototype
from ...simulator.link_stubs import symbols
from ..device.install import Install
from ..node.headers import installed_declarations
from .parameters import uses_of

# A frame of stubs.c has 80 words, and phase 1 has two parameters more than its prototype.
_MAX_PARAMETERS = 76
# As `enum Kind` in recorder.h. An integer goes by its size in bytes.
_KIND_LETTERS = {
    "aclTensor*": "T",
    "aclTensorList*": "t",
    "aclScalar*": "S",
    "aclScalarList*": "s",
    "aclIntArray*": "I",
    "aclFloatArray*": "F",
    "aclBoolArray*": "B",
    "char*": "C",
    "float": "f",
    "double": "d",
    "bool": "1",
    "int": "4",
    "aclDataType": "4",
    **{f"{sign}int{8 * size}_t": str(size) for sign in ("", "u") for size in (1, 2, 4, 8)},
}
_DESCRIPTORS = ("Tensor", "Scalar", "IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList")
# Each handler in native/, and the functions that it serves.
_HANDLERS = {
    "create_tensor": ["aclCreateTensor"],
    "init_tensor": ["aclInitTensor"],
    "create_scalar": ["aclCreateScalar"],
    "create_ints": ["aclCreateIntArray"],
    "create_floats": ["aclCreateFloatArray"],
    "create_bools": ["aclCreateBoolArray"],
    "create_tensors": ["aclCreateTensorList"],
    "create_scalars": ["aclCreateScalarList"],
    "destroy": [f"aclDestroy{descriptor}" for descriptor in _DESCRIPTORS],
    "set_raw_address": ["aclSetRawTensorAddr"],
    "set_address": [f"aclSet{side}TensorAddr" for side in ("", "Input", "Output")],
    "set_member_address": [f"aclSetDynamic{side}TensorAddr" for side in ("", "Input", "Output")],
    "make_repeatable": ["aclSetAclOpExecutorRepeatable"],
    "destroy_executor": ["aclDestroyAclOpExecutor"],
    "refuse_cache": ["CanUsePTACache"],
    "begin_capture": ["aclmdlRICaptureBegin", "aclmdlRICaptureTaskUpdateBegin"],
    "end_capture": ["aclmdlRICaptureEnd", "aclmdlRICaptureTaskUpdateEnd"],
    "wait_for_stream": ["aclrtSynchronizeStream", "aclrtSynchronizeStreamWithTimeout"],
    "wait_for_device": ["aclrtSynchronizeDevice", "aclrtSynchronizeDeviceWithTimeout"],
}

COLLECTIVE = "it is a collective, which needs the other ranks"
_NO_HEADER = "no header of the install or of its custom packages declares it"
_HCCL = """AllGather AllGatherV AllReduce AlltoAll AlltoAllV AlltoAllVC Barrier BatchSendRecv Broadcast Recv Reduce
ReduceScatter ReduceScatterV Scatter Send"""
# Work that is no aclnn call. It is counted, so that a report knows how much it does not speak for.
_OTHER_WORK = {
    **dict.fromkeys([f"Hccl{name}" for name in _HCCL.split()], COLLECTIVE),
    **dict.fromkeys(
        ["aclopCompileAndExecute", "aclopCompileAndExecuteV2", "aclopExecuteV2"],
        "it runs an operator through aclop, which is not aclnn",
    ),
    **dict.fromkeys(
        ["aclmdlExecute", "aclmdlExecuteAsync", "aclmdlRIExecute", "aclmdlRIExecuteAsync"],
        "it runs a whole graph, whose operators cannot be seen",
    ),
}
_COLLECTIVE_NAME = re.compile(r"AllReduce|AllGather|ReduceScatter|All[Tt]oAll|MoeDistribute|DistributeBarrier")
_COMMUNICATOR = re.compile(r"(group|hcom)(_?(name|ep|tp))?(_?optional)?", re.IGNORECASE)


class Hook(NamedTuple):
    name: str
    handler: str
    op: str = ""
    kinds: str = ""
    uses: str = ""


@dataclass(frozen=True)
class Catalogue:
    """What an install offers to a program."""

    prototypes: dict[str, Prototype]  # of the operators whose calls are recorded
    only_counted: dict[str, str]  # each with the reason
    defined: frozenset[str]  # by one of its libraries

    @classmethod
    def of(cls, install: Install) -> "Catalogue":
        defined = frozenset(name for library in _libraries(install) for name in _symbols_in(library))
        undeclared = [name.removesuffix(PHASE_ONE) for name in defined if name.endswith(PHASE_ONE)]
        only_counted = _OTHER_WORK | {op: _NO_HEADER for op in undeclared if op.startswith("acl") and op in defined}
        prototypes = {}
        for op, declaration in installed_declarations(install).items():
            try:
                prototypes[op] = _recordable(declaration)
                only_counted.pop(op, None)
            except ValueError as error:
                only_counted[op] = str(error)
        return cls(prototypes, only_counted, defined)

    def why_only_counted(self, op: str) -> str:
        return self.only_counted.get(op, _NO_HEADER)

    def hooks(self) -> Iterator[Hook]:
        for handler, names in _HANDLERS.items():
            yield from (Hook(name, handler) for name in names)
        for op in self.only_counted:
            yield Hook(op, "count_only", op)
        for op, prototype in self.prototypes.items():
            kinds = "".join(_KIND_LETTERS[parameter.c_type] for parameter in prototype.parameters)
            uses = "".join(uses_of(prototype))
            yield Hook(op + PHASE_ONE, "plan", op, kinds, uses)
            yield Hook(op, "launch", op)

    def source_text(self) -> str:
        """hooks.inc. Programs choose among an operator's versions by which exist, so we export no more than CANN."""
        lines = []
        for name, handler, op, kinds, uses in sorted(self.hooks()):
            visibility = "EXPORTED" if name in self.defined else "HIDDEN"
            lines.append(f'HOOK({visibility}, {name}, {handler}, "{op}", "{kinds}", "{uses}")\n')
        return "".join(lines)


def _recordable(declaration: str) -> Prototype:
    """Raises ValueError, with the reason."""
    prototype = parse_prototype(declaration)
    texts = [parameter.name for parameter in prototype.parameters if parameter.kind == "text"]
    if _COLLECTIVE_NAME.search(prototype.name) or any(map(_COMMUNICATOR.fullmatch, texts)):
        raise ValueError(COLLECTIVE)
    if len(prototype.parameters) > _MAX_PARAMETERS:
        raise ValueError(f"it has more than {_MAX_PARAMETERS} parameters")
    return prototype


def _libraries(install: Install) -> set[Path]:
    """All of them, since which library defines what differs between releases."""
    folders = [*install.library_folders, *(vendor / "op_api/lib" for vendor in install.vendors())]
    return {path.resolve() for folder in folders for path in folder.glob("lib*.so*")}


def _symbols_in(library: Path) -> set[str]:
    # One that cannot be read cannot be loaded either.
    with suppress(OSError, ValueError, struct.error):
        return {name for name in symbols(library, defined=True) if not name.startswith("_")}
    return set()
