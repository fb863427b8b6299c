"""Where things lie in a CANN install, in the 8.x layout and in that of 8.5 and later. Nothing is loaded here."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from .protocol import NodeError

RUNTIME_LIBRARIES = ("libascendcl.so", "libacl_rt.so")
META_LIBRARY = "libnnopbase.so"
# In the order in which CANN searches them.
_REPOSITORY_LIBRARIES = tuple(f"libopapi_{name}.so" for name in ("math", "nn", "cv", "transformer", "oam"))
_LEGACY_LIBRARY = "libopapi_legacy.so"
_FEATURE_LIBRARIES = ("ops_infer", "ops_train", "math", "sparse", "fft", "rand")
_ARCH = platform.machine()
_STUB_FOLDER = re.compile(r"/(devlib|stub)(/linux)?(/aarch64|/x86_64)?$")
_PACKAGES = re.compile(r"\w+-linux|runtime|compiler|toolkit|fwkacllib|acllib|atc|hccl|opp|opp_kernel")


def settings(path: Path) -> dict[str, str]:
    """The `key=value` lines of one of CANN's files, the first of each key; empty if it cannot be read."""
    try:
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    except (OSError, ValueError):
        return {}
    pairs = (line.split("=", 1) for line in reversed(lines) if "=" in line)
    return {key.strip(): value.strip().strip('"') for key, value in pairs}


class Install:
    def __init__(self, root: Path, environment: Mapping[str, str] = os.environ) -> None:
        self.root = root
        self.environment = environment
        self.opp = Path(environment.get("ASCEND_OPP_PATH") or root / "opp")
        self.arch_root = root / f"{_ARCH}-linux"
        built_in = root / "opp/built-in/op_impl/ai_core/tbe/op_api/lib/linux" / _ARCH
        self.library_folders = [root / "lib64", self.arch_root / "lib64", root / "runtime/lib64", built_in]

    def find(self, *names: str) -> Path | None:
        paths = (folder / name for name in names for folder in self.library_folders)
        return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113  (never raises)

    def require(self, *names: str) -> Path:
        found = self.find(*names)
        if found is None:
            state = "does not exist" if not self.root.is_dir() else f"has no {' or '.join(names)} in lib64"
            if self.root.is_dir() and (stub := self._stub(names)):
                state += f", only the link-only stub {stub}, which does nothing"
            raise NodeError(
                f"{self.root} is not a usable CANN install: it {state}. "
                "Source the set_env.sh of a CANN install, or pass --simulate."
            )
        return found

    def _stub(self, names: Iterable[str]) -> Path | None:
        patterns = (
            f"{top}{folder}/**/{name}" for top in ("", "*/") for folder in ("devlib", "lib64/stub") for name in names
        )
        return next((path for pattern in patterns for path in self.root.glob(pattern)), None)

    def search_path(self) -> list[Path]:
        """The folders that set_env.sh puts on LD_LIBRARY_PATH."""
        lib64, driver = self.root / "lib64", driver_root() / "lib64"
        tiling = self.opp / "built-in/op_impl/ai_core/tbe/op_tiling/lib/linux" / _ARCH
        plugins = [lib64 / "plugin/opskernel", lib64 / "plugin/nnengine"]
        folders = [*self.library_folders, *plugins, tiling, driver, driver / "common", driver / "driver"]
        return list(filter(os.path.isdir, folders))

    def vendors(self) -> list[Path]:
        """The custom operator packages, in the order in which torch_npu searches them."""
        named = [Path(entry) for entry in self.environment.get("ASCEND_CUSTOM_OPP_PATH", "").split(":") if entry]
        priority = settings(self.opp / "vendors/config.ini").get("load_priority", "")
        return named + [self.opp / "vendors" / name.strip() for name in priority.split(",") if name.strip()]

    def custom_libraries(self) -> list[Path]:
        return list(filter(os.path.isfile, (vendor / "op_api/lib/libcust_opapi.so" for vendor in self.vendors())))

    def repository_libraries(self) -> list[Path]:
        """Those of 8.5 and later. The legacy one holds what the others replace, so it comes after unknown ones too."""
        present = sorted(path.name for folder in self.library_folders for path in folder.glob("libopapi_*.so"))
        unknown = [name for name in present if name not in (*_REPOSITORY_LIBRARIES, _LEGACY_LIBRARY)]
        return self._find_each([*_REPOSITORY_LIBRARIES, *unknown, _LEGACY_LIBRARY])

    def older_libraries(self) -> list[Path]:
        return self._find_each(["libopapi.so", *(f"libaclnn_{feature}.so" for feature in _FEATURE_LIBRARIES)])

    def operator_libraries(self) -> list[Path]:
        """Beside the repositories' libraries, the older ones are only a last resort."""
        return self.repository_libraries() or self.older_libraries()

    def _find_each(self, names: Iterable[str]) -> list[Path]:
        return [path for name in dict.fromkeys(names) if (path := self.find(name))]

    def version(self) -> str | None:
        # In 8.x, Version in runtime/version.info is an internal number, and not the release.
        places = (
            (self.root / "share/info/runtime/version.info", "Version"),
            (self.arch_root / "ascend_toolkit_install.info", "version"),
            (self.root / "ascend_toolkit_install.info", "version"),
            (self.root / "runtime/version.info", "version_dir"),
        )
        for path, key in places:
            version = settings(path).get(key, "")
            if version[:1].isdigit():
                return version
        both = settings(self.root / "version.cfg").get("runtime_running_version", "")
        return next(iter(re.findall(r":([^\]]+)\]", both)), None)

    def package_versions(self) -> dict[str, str]:
        """Operator packages are installed apart from the runtime, and may be of another release."""
        files = sorted(self.root.glob("share/info/op*/version.info"))
        return {file.parent.name: version for file in files if (version := settings(file).get("Version"))}

    def platform(self, soc: str) -> dict[str, str]:
        folders = (self.arch_root, self.root, self.root / "runtime", self.root / "compiler")
        return next((s for folder in folders if (s := settings(folder / f"data/platform_config/{soc}.ini"))), {})


def driver_root() -> Path:
    prefix = settings(Path("/etc/ascend_install.info")).get("Driver_Install_Path_Param") or "/usr/local/Ascend"
    return Path(prefix) / "driver"


def driver_version() -> str | None:
    return settings(driver_root() / "version.info").get("Version")


def installs_of(libraries: Iterable[Path]) -> dict[Path, Path]:
    """The CANN installs that these real paths lie in, each with one of its libraries."""
    found: dict[Path, Path] = {}
    for library in libraries:
        marks = [folder for folder in library.parents if folder.name in ("lib64", "built-in", "devlib")]
        if marks:
            root = marks[0].parent
            root = root.parent if _PACKAGES.fullmatch(root.name) else root
            if root not in found and Install(root, {}).find(*RUNTIME_LIBRARIES, META_LIBRARY):
                found[root] = library
    return found


def is_stub(library: Path) -> bool:
    """These folders hold libraries that are only for linking, and do nothing."""
    return library.name in (*RUNTIME_LIBRARIES, META_LIBRARY) and bool(_STUB_FOLDER.search(str(library.parent)))
