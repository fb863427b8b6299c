"""Chooses between this machine's CANN and the simulator, and makes the device process's environment."""

import importlib.util
import os
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ... import simulator
from ...common.backends import BackendInfo
from ..device.install import META_LIBRARY, RUNTIME_LIBRARIES, Install
from ..device.protocol import NodeError
from ..options import Settings

_ROOT_VARIABLES = (
    "ASCEND_HOME_PATH",
    "ASCEND_TOOLKIT_HOME",
    "ASCEND_AICPU_PATH",
    "ASCEND_NNAE_HOME",
    "ASCEND_NNRT_HOME",
)
_USUAL_ROOTS = ("cann", "ascend-toolkit/latest", "nnae/latest", "nnrt/latest")
_SIMULATOR_MARK = "opconform-simulator.json"
_TORCH_OWN_DEVICES = ("cpu", "cuda", "xpu", "mps", "meta")
# Recorded with each run.
TELLING_VARIABLES = (
    "ASCEND_HOME_PATH",
    "ASCEND_OPP_PATH",
    "ASCEND_CUSTOM_OPP_PATH",
    "ASCEND_RT_VISIBLE_DEVICES",
    "INF_NAN_MODE_ENABLE",
    "ACLNN_CACHE_LIMIT",
    "DISABLE_L2_CACHE",
    "NPU_COLLECT_PATH",
)


@dataclass(frozen=True)
class Node:
    environment: dict[str, str]
    install: Install | None = None  # None for the back ends that need no CANN
    simulated: bool = False


def _prefixes() -> list[Path]:
    return [Path("/usr/local/Ascend"), Path(os.path.expanduser("~/Ascend"))]  # noqa: PTH111  (never raises)


def ascend_trace() -> str | None:
    """Any sign that this is an Ascend node. Where there is one, a broken CANN is an error, never a simulated pass."""
    variables = [name for name in (*_ROOT_VARIABLES, "ASCEND_OPP_PATH") if os.environ.get(name)]
    files = [*Path("/dev").glob("davinci*"), *filter(os.path.exists, [*_prefixes(), Path("/etc/ascend_install.info")])]
    return next((str(trace) for trace in (*variables, *files)), None)


def find_cann() -> Path:
    named = [Path(value) for name in _ROOT_VARIABLES if (value := os.environ.get(name))]
    named += [Path(value).parent for value in [os.environ.get("ASCEND_OPP_PATH")] if value]
    usual = [root for prefix in _prefixes() for name in _USUAL_ROOTS if os.path.isdir(root := prefix / name)]  # noqa: PTH112
    if not named and not usual:
        trace = ascend_trace()
        seen = f"this looks like an Ascend node ({trace}), but " if trace else ""
        raise NodeError(f"{seen}no CANN install was found. Source its set_env.sh, or pass --simulate.")
    return (named or usual)[0].absolute()


def choose_node(settings: Settings) -> Node:
    """Raises NodeError."""
    backend = settings.backend_info
    _require_package(backend)
    if settings.device and not backend.takes_device:
        raise NodeError("--device is for --backend torch. ASCEND_RT_VISIBLE_DEVICES chooses among NPUs.")
    environment = _environment_for(backend, settings.device)
    shapes_simulator = bool(settings.sim_soc or settings.sim_cann or settings.sim_fault)
    if not backend.needs_cann:
        if shapes_simulator and backend.launches:
            raise NodeError(
                f"the {backend.name} back end does not use the simulator, so the --sim options would do nothing."
            )
        return Node(environment)
    if settings.simulate or (settings.simulate is None and ascend_trace() is None):
        return _simulated_node(settings, environment)
    if shapes_simulator:
        why = "--no-simulate" if settings.simulate is False else f"an Ascend node ({ascend_trace()}) without --simulate"
        raise NodeError(f"the --sim options shape the simulator, which is not used with {why}.")
    node = installed_node(find_cann(), environment)
    if node.simulated and settings.simulate is False:
        raise NodeError(f"{environment['ASCEND_HOME_PATH']} is opconform's simulator, which --no-simulate forbids.")
    return node


def _require_package(backend: BackendInfo) -> None:
    if backend.package and importlib.util.find_spec(backend.package) is None:
        release = metadata.version("torch").partition("+")[0]
        raise NodeError(
            f"--backend {backend.name} needs {backend.package}, which is not installed. "
            f'Run pip install "{backend.package}=={release}.*" for the torch that is here, or use --backend aclnn.'
        )


def _environment_for(backend: BackendInfo, device: str | None) -> dict[str, str]:
    environment = {name: value for name, value in {**os.environ, **backend.environment}.items() if value is not None}
    if backend.takes_device:
        # Other devices come with a plug-in. torch loads every one, and fails on a torch_npu that has no CANN.
        is_torchs_own = (device or "cpu").partition(":")[0] in _TORCH_OWN_DEVICES
        environment["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0" if is_torchs_own else "1"
    return environment


def _simulated_node(settings: Settings, environment: dict[str, str]) -> Node:
    stated = {name: value for name, value in (("soc", settings.sim_soc), ("cann", settings.sim_cann)) if value}
    try:
        environment |= simulator.environment(faults=settings.sim_fault, **stated)
    except simulator.SimulatorError as error:
        raise NodeError(str(error)) from None
    return Node(environment, Install(Path(environment["ASCEND_HOME_PATH"]), environment), simulated=True)


def installed_node(root: Path, environment: dict[str, str]) -> Node:
    """Completes the environment as set_env.sh would."""
    install = Install(root, environment)
    install.require(*RUNTIME_LIBRARIES)
    install.require(META_LIBRARY)
    environment["ASCEND_HOME_PATH"] = str(install.root)
    environment.setdefault("ASCEND_AICPU_PATH", str(install.root))
    environment.setdefault("ASCEND_LOG_DEVICE_FLUSH_TIMEOUT", "0")
    if install.opp.is_dir():
        environment["ASCEND_OPP_PATH"] = str(install.opp)
    # Ours come last: the user's programs load what the user's path says, and that is what is being tested.
    folders = [*environment.get("LD_LIBRARY_PATH", "").split(":"), *map(str, install.search_path())]
    environment["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys(filter(None, folders)))
    return Node(environment, install, simulated=(install.root / _SIMULATOR_MARK).exists())
