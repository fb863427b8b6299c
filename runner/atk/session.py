"""The executor process: it loads the executors of one case file, and serves its cases."""

import contextlib
import os
import resource
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .aclnn_side import AclnnSide
from .messages import Compare, Compute, Launched, Load, Plan, Planned
from .suite import Suite


class _Abandoned(BaseException):
    """The worker has no results for the executor, and has gone on to another request."""


class Session:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._suite = Suite(has_wheel=False)
        # The request that came in place of a launch's results. It is kept here, since an executor may catch anything.
        self._next_request: Any = None

    def serve(self) -> None:
        own = os.getpid()
        while True:
            request = self._next_request or self._connection.recv()
            self._next_request = None
            try:
                answer = self._answer(request)
            except BaseException as error:
                answer = self._suite.trouble(error, request)
            # An executor has forked, and this is its copy.
            if os.getpid() != own:
                os._exit(0)
            if self._next_request is None:
                self._connection.send(answer)
            del answer

    def _answer(self, request: Load | Compute | Compare | Plan) -> Any:
        if isinstance(request, Load):
            return self._suite.load(request.modules)
        if isinstance(request, Compute):
            self._suite.forget()
            with memory_limit(request.free_memory):
                return self._suite.compute(request)
        if isinstance(request, Compare):
            return self._suite.compare(request)
        inputs, golden = self._suite.hand_over()
        return AclnnSide(inputs, golden, request.prototype, self._exchange).run()

    def _exchange(self, planned: Planned) -> Launched:
        self._connection.send(planned)
        request = self._connection.recv()
        if not isinstance(request, Launched):
            self._next_request = request
            raise _Abandoned
        return request


@contextlib.contextmanager
def memory_limit(free: int) -> Iterator[None]:
    """No case file says how large a result is, so an allocation beyond the free memory is made to fail."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(OSError, ValueError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + free, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
