"""The device process's main loop."""

import contextlib
import importlib
import os
import pickle
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection

from ...common.backends import BACKENDS
from .arena import Arena
from .backend import Backend, Errand
from .libraries import flush_log
from .pool import Pool
from .protocol import CardError, NodeError, Reply, Request, Setup, Stop
from .trial import Trial, check_memory


def main(connection: Connection, *arena_descriptors: int) -> None:
    arenas, pool = [Arena(descriptor) for descriptor in arena_descriptors], _start(connection)
    while (request := connection.recv()) is not None:
        reply = _answer(pool, arenas, request)
        if reply.stage != "done":
            flush_log()
        connection.send_bytes(pickle.dumps(reply))
        if reply.fatal:
            os._exit(1)
    with contextlib.suppress(Stop):
        pool.empty()
    pool.backend.close()


def _start(connection: Connection) -> Pool:
    """Answers the `Setup` with an error or None, and a `Hello` or None."""
    backend = None
    try:
        backend = _new_backend(connection.recv())
        backend.open_card()
        pool = Pool(backend)
        check_memory(pool)
    except NodeError as error:
        flush_log()
        # With a CardError goes the number of cards, so that the worker can try the others.
        connection.send((error, backend.hello if backend and isinstance(error, CardError) else None))
        os._exit(1)
    connection.send((None, backend.hello))
    return pool


def _new_backend(setup: Setup) -> Backend:
    """Only its own module is imported, since torch takes seconds."""
    module, _, name = str(BACKENDS[setup.backend].caller).partition(":")
    return getattr(importlib.import_module(f".{module}", __package__), name)(setup)


def _answer(pool: Pool, arenas: Sequence[Arena], request: Request | Errand) -> Reply:
    try:
        if isinstance(request, Errand):
            return request.carry_out(pool.backend)
        arena = arenas[request.arena]
        arena.attach(request.arena_bytes)
        return Trial(pool, arena, request).run()
    except MemoryError:
        return Reply("out_of_memory", message="the device process ran out of host memory", fatal=True)
    except Exception as error:
        traceback.print_exc()
        return Reply("harness", message=f"the device process raised {error!r}", fatal=True)
