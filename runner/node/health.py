"""The trivial check of a card. It needs neither torch nor a contract, so nothing but the card can fail it."""

import struct
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ..device import statuses
from ..device.arena import Arena
from ..device.protocol import Buffer, Reply, Request, ScalarValue
from .device_process import DeviceProcess

TIMEOUT = 30.0
_FLOAT32, _ND = 0, 2
_ROW = [float(number) for number in range(16)]
_SLOT = 256  # of the arena, for each copy of a tensor

State = Literal["well", "untried", "wrong", "broken"]


class Checkup(NamedTuple):
    state: State
    detail: str


class _Probe(NamedTuple):
    """A call whose first tensor holds `_ROW`, and whose last must end up holding `answer`."""

    op: str
    arguments: list[tuple[str, Any]]
    answer: list[float]
    in_place: bool = False


_SELF, _OUT = ("aclTensor*", 0), ("aclTensor*", 1)
_PADDING = ("aclIntArray*", [8, 8])
_ONE = ("aclScalar*", ScalarValue(_FLOAT32, struct.pack("<f", 1), 1.0))
_PROBES = (
    _Probe("aclnnInplaceFillScalar", [_SELF, _ONE], [1] * 16, in_place=True),
    _Probe("aclnnConstantPadNd", [_SELF, _PADDING, _ONE, _OUT], [1] * 8 + _ROW + [1] * 8),
    _Probe("aclnnReplicationPad1d", [_SELF, _PADDING, _OUT], [0] * 8 + _ROW + [15] * 8),
    _Probe("aclnnAbs", [_SELF, _OUT], _ROW),
)


def check_card(
    ready: Callable[[], DeviceProcess], arena: Arena, suspect: str | None = None, timeout: float = TIMEOUT
) -> Checkup:
    """One operator that works clears the card. `ready` gives a live aclnn process on it.

    The `suspect` operator has just gone wrong, so its failing again says nothing against the card.
    """
    found: dict[State, list[str]] = {"broken": [], "wrong": [], "untried": []}
    for probe in sorted(_PROBES, key=lambda probe: probe.op == suspect):
        process = ready()
        request = _request(probe, arena)
        process.send(request)
        reply = process.receive(timeout)
        state, detail = _judge(probe, request.buffers[-1], reply, arena)
        if state == "well":
            return Checkup(state, detail)
        if reply.stage != "missing" and (probe.op != suspect or reply.status in statuses.SICK_DEVICE):
            found[state].append(detail)
        if len(found["broken"]) > 1:
            break
    worst = (Checkup(state, details[0]) for state, details in found.items() if details)
    return next(worst, Checkup("untried", ""))


def _request(probe: _Probe, arena: Arena) -> Request:
    arena.reserve(6 * _SLOT)
    arena.memory[: 4 * len(_ROW)] = _packed(_ROW)

    def tensor(name: str, role: Any, size: int, at: int) -> Buffer:
        shape = (1, size)
        places = (at, at + _SLOT, at + 2 * _SLOT)
        return Buffer(name, role, 4 * size, *places, "float32", _FLOAT32, shape, (size, 1), 0, shape, _ND)

    buffers = [tensor("self", "updated" if probe.in_place else "input", len(_ROW), 0)]
    if not probe.in_place:
        buffers.append(tensor("out", "output", len(probe.answer), 3 * _SLOT))
    return Request(probe.op, probe.arguments, buffers, 1, arena.size)


def _judge(probe: _Probe, output: Buffer, reply: Reply, arena: Arena) -> Checkup:
    call = f"a trivial {probe.op}"
    if reply.stage == "done":
        if arena.memory[output.first : output.first + output.nbytes] == _packed(probe.answer):
            return Checkup("well", f"{call} gives the right values")
        return Checkup("wrong", f"{call} gives wrong values")
    # A process that lives on has met a fault of the install, such as a library that does not load.
    spares_card = reply.stage in ("missing", "refused", "killed") or (reply.stage == "harness" and not reply.fatal)
    return Checkup("untried" if spares_card else "broken", f"in {call}, {reply.message}")


def _packed(values: list[float]) -> bytes:
    return struct.pack(f"<{len(values)}f", *values)
