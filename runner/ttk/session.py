"""The plug-in process: it loads the plug-ins of one operator, and serves its cases."""

import contextlib
import os
import sys
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

from ...common.errors import UsageError
from ...common.files import import_file
from ..atk.messages import Load, TroubleError
from ..atk.server import fork_sessions
from ..atk.session import memory_limit
from ..atk.troubles import trouble_of
from .arrays import Form, forms_for
from .calling import is_library_function, positional_names
from .hooks import hooks_of
from .messages import NameParameters, Prepare, Prepared, Review, Widen
from .serving import Served, digest
from .stand_ins import provide, trouble_of_absence


def main(control: Connection) -> None:
    fork_sessions(control, lambda connection: _Session().serve(connection))


class _Session:
    def __init__(self) -> None:
        self._paths: tuple[Path, ...] = ()
        self._modules: dict[Path, ModuleType] = {}
        self._served: Served | None = None
        self._at_work = "loading the plug-in"

    def serve(self, connection: Connection) -> None:
        own = os.getpid()
        while True:
            request = connection.recv()
            try:
                answer = self._answer(request)
            except BaseException as error:
                answer = trouble_of_absence(error) or trouble_of(error, self._at_work, self._paths, "plug-in")
            # A plug-in has forked, and this is its copy.
            if os.getpid() != own:
                os._exit(0)
            connection.send(answer)
            del answer

    def _answer(self, request: Load | NameParameters | Prepare | Widen | Review) -> Any:
        if isinstance(request, Load):
            return self._load(request.modules)
        if isinstance(request, NameParameters):
            golden = hooks_of(request.plugins, self._modules).golden
            is_plain = golden is not None and not isinstance(golden, type) and not is_library_function(golden)
            return positional_names(golden) if is_plain else []
        if isinstance(request, Prepare):
            self._served = None
            with memory_limit(request.free_memory):
                return self._prepare(request)
        assert self._served is not None
        if isinstance(request, Widen):
            with memory_limit(request.free_memory):
                return self._served.held_goldens(self._served.wider_goldens)
        self._at_work = "the plug-in's pre_compare or compare"
        return self._served.review(request)

    def _load(self, paths: tuple[Path, ...]) -> bool:
        self._paths = paths
        warnings.simplefilter("ignore")
        provide()
        for number, path in enumerate(paths):
            # For good, since hooks import their neighbours as they run.
            sys.path.append(str(path.parent))
            try:
                self._modules[path] = import_file(path, f"ttk_plugin_{number}_{path.stem}")
            except (UsageError, SyntaxError) as error:
                raise TroubleError("golden", f"the plug-in {path} cannot be loaded: {error}") from None
        return True

    def _prepare(self, request: Prepare) -> Prepared:
        *likelier, last = forms_for([operand.tensor.dtype for operand in request.binding.case.operands()])
        for form in likelier:
            with contextlib.suppress(Exception):
                return self._prepare_in(form, request)
        return self._prepare_in(last, request)

    def _prepare_in(self, form: Form, request: Prepare) -> Prepared:
        hooks = hooks_of(request.binding.case.plugins, self._modules)
        self._at_work = "the input plug-in"
        served = Served(request.binding, hooks, request.key, request.soc, form)
        served.customise_inputs()
        inputs = served.inputs
        answer = Prepared(digest(inputs.storages.values(), inputs.attributes), inputs)
        answer.has_pre_compare, answer.has_compare = hooks.pre_compare is not None, hooks.compare is not None
        if hooks.tolerance or hooks.golden is not None:
            answer.accuracy = served.accuracy
        if hooks.golden is None or not request.wants_golden:
            return answer
        self._at_work = "the plug-in's golden"
        answer.goldens = served.held_goldens(served.goldens)
        goldens = answer.goldens.values()
        answer.golden_digest = digest((one.bits for one in goldens), [(one.dtype, one.shape) for one in goldens])
        if request.digests_only:
            answer.inputs = None
            answer.goldens = {slot: one._replace(bits=one.bits[:0]) for slot, one in answer.goldens.items()}
        else:
            self._served = served
        return answer
