"""What CANN's status codes say about who is at fault."""

OUT_OF_MEMORY = frozenset({200000, 207001, 207018})
TIMEOUTS = frozenset({107019, 107020, 507012, 507014, 507017, 507034, 507046, 507047, 507048})
SICK_DEVICE = frozenset({507010, 507053, 507054, 507055, 507056, 507899, 507901})
SET_UP = frozenset({100000, 100001, 107000, 107001, 107002, 107003, 207000, 207004, 507033})

_NAMES = {
    161001: "null pointer",
    161002: "invalid parameter",
    361001: "runtime error",
    561000: "internal error",
    561001: "shape inference failed",
    561002: "tiling failed",
    561003: "no kernel found",
    561103: "internal null pointer",
    561107: "ASCEND_OPP_PATH not found",
    561112: "kernel package not found",
    507011: "model execution failed",
    507015: "AI Core exception",
    507018: "AI CPU exception",
    507035: "vector core exception",
    **dict.fromkeys(OUT_OF_MEMORY, "out of memory"),
    **dict.fromkeys(TIMEOUTS, "timeout"),
    **dict.fromkeys(SICK_DEVICE, "device error"),
}
# The install lacks its kernels, whatever the call.
BROKEN_INSTALL = frozenset({561107, 561112})


def is_refusal(status: int) -> bool:
    """Whether the operator's host code turned the call down, rather than the runtime or the device failing."""
    return status // 1000 in (161, 561)


def describe(status: int) -> str:
    return f"{status} ({_NAMES[status]})" if status in _NAMES else str(status)
