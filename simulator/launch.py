"""The script that the C layer starts as its helper process.

It loads this folder as a package of its own, so that nothing else of opconform is imported.
"""

import importlib
import importlib.util
import os
import select
import sys
import threading

SOCKET, MEMORY = 3, 4


def _exit_with_caller() -> None:
    """Ends this process, even in the middle of a kernel, when the caller's end of the socket closes."""
    poll = select.poll()
    poll.register(SOCKET, select.POLLRDHUP)
    poll.poll()
    os._exit(0)


def main() -> None:
    os.closerange(MEMORY + 1, min(os.sysconf("SC_OPEN_MAX"), 65536))
    threading.Thread(target=_exit_with_caller, daemon=True).start()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a pool is slow to start, and would fight the caller for cores
    folder = __file__.rpartition("/")[0]
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = importlib.util.spec_from_file_location("opconform_simulator", f"{folder}/__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module(f"{spec.name}.helper").serve(SOCKET, MEMORY, *sys.argv[1:])


if __name__ == "__main__":
    main()
