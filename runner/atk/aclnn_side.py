"""Runs a case's aclnn-side hooks around the launch, which the worker makes."""

import copy
from collections.abc import Callable
from typing import Any

from ...executors.contract.prototype import Prototype
from ...golden.dtypes import Array
from ...golden.tensors import torch
from .arguments import Arguments, device_tensors
from .comparator import objections
from .golden_side import Golden, Inputs, places, registered
from .messages import Held, Launched, Outcome, Planned, TroubleError
from .outputs import add_any_outputs, fit_outputs
from .shim.acl_wrapper import DeviceTensor, forget_handles
from .shim.aclnn_api import AclnnBaseApi, Backend
from .shim.api import get_output_data_infos, task_result
from .shim.npu import HostAsNpu
from .values import as_results, hold, leaves


class AclnnSide:
    """`exchange` hands the call to the worker, and gives what its launches left."""

    def __init__(
        self,
        inputs: Inputs,
        golden: Golden | None,
        prototype: Prototype | None,
        exchange: Callable[[Planned], Launched],
    ) -> None:
        self._case, self._golden, self._prototype, self._exchange = inputs.case, golden, prototype, exchange
        self._data = inputs.fresh(last=True)
        self._backend = Backend(self._case, self._data, self._launch)
        self._launched: Launched | None = None
        self._launch_error: BaseException | None = None

    def run(self) -> list[Outcome]:
        """One for each launch that is to be judged."""
        try:
            with HostAsNpu():
                self._prepare()
                launched = self._call()
                self._state_after_launch = _copy_of(vars(self._executor))
                self._packages = list(self._backend.output_packages)
                first, *later = launched.contents
                results = self._results(self._backend.output_packages)
                outcomes = [self._outcome(results, launched)]
                is_the_operators = self._is_plainly_the_operators(results)
                outcomes += [self._outcome(self._results_after(contents), launched) for contents in later]
                if not is_the_operators:
                    outcomes[0].left_out = self._left_out(outcomes[0].results, first)
                # An executor may catch whatever a launch raises, in any hook.
                self._raise_launch_error()
            return outcomes
        finally:
            forget_handles()

    def _prepare(self) -> None:
        case, backend, data = self._case, self._backend, self._data
        task = task_result(case, "pyaclnn")
        task.output_info_list = get_output_data_infos(self._golden.results) if self._golden else []
        golden_executor = registered(case.api_type, "api_type")(task)
        golden_executor.init_by_input_data(data)
        self._given = places(data)
        self._executor = executor = registered(case.aclnn_api_type, "aclnn_api_type")(task, backend)
        backend.executors = [executor, golden_executor]
        prepared = executor.init_by_input_data(data)
        if not isinstance(prepared, tuple | list) or len(prepared) != 2:
            raise TypeError("init_by_input_data must return the arguments and the output packages")
        backend.input_args, backend.output_packages = prepared
        if self._golden is None:
            add_any_outputs(backend, case, self._prototype)
        elif not self._overrides("init_by_input_data"):
            fit_outputs(backend, case, self._prototype, [self._given.get(place) for place in self._golden.in_place])

    def _overrides(self, hook: str) -> bool:
        return getattr(type(self._executor), hook) is not getattr(AclnnBaseApi, hook)

    def _call(self) -> Launched:
        self._executor()
        self._raise_launch_error()
        if self._launched is None:
            raise TroubleError("not_exercised", "the executor's __call__ never launches the operator")
        if self._arguments.were_all_overwritten():
            raise TroubleError("not_exercised", "the executor's __call__ overwrites what the operator wrote")
        self._was_read_in_call = any(self._is_from_launch(held) for _, held in self._backend.read)
        return self._launched

    def _launch(self, arguments: list[Any]) -> None:
        try:
            self._raise_launch_error()
            if self._launched is not None:
                raise TroubleError("not_supported", "the executor launches its operator more than once")
            self._arguments = Arguments(self._case.op, self._backend, self._to_be_read(arguments), self._unchanging())
            described = [self._arguments.describe(argument) for argument in arguments]
            self._launched = self._exchange(Planned(described, self._stated_prototype()))
            self._arguments.fill(self._launched.contents[0])
            self._backend.read.clear()
        except BaseException as error:
            self._launch_error = error
            raise

    def _raise_launch_error(self) -> None:
        if self._launch_error is not None:
            raise self._launch_error

    def _to_be_read(self, arguments: list[Any]) -> list[Any]:
        packages = list(self._backend.output_packages)
        if packages or not self._overrides("after_call"):
            return packages
        kept_by_executor = [value for value in leaves(vars(self._executor)) if hasattr(value, "pytensor")]
        return kept_by_executor or arguments

    def _unchanging(self) -> list[Any]:
        changed = self._golden.changed if self._golden else set()
        return [value for place, value in self._given.items() if place not in changed]

    def _stated_prototype(self) -> str | None:
        for executor in self._backend.executors:
            stated = getattr(executor, "get_cpp_func_signature_type", lambda: None)()
            if isinstance(stated, str):
                return stated
        return None

    def _results(self, packages: list[Any]) -> list[torch.Tensor]:
        self._backend.read.clear()
        returned = self._executor.after_call(packages)
        return [] if returned is None else list(leaves(as_results(returned)))

    def _results_after(self, contents: dict[int, Array]) -> list[torch.Tensor]:
        """As if the launch had left these. `after_call` may have used up the lists that the executor holds."""
        vars(self._executor).update(_copy_of(self._state_after_launch))
        self._arguments.fill(contents)
        return self._results(list(self._packages))

    def _read_from(self, result: torch.Tensor) -> DeviceTensor | None:
        return next((held for copied, held in self._backend.read if copied is result), None)

    def _outcome(self, results: list[torch.Tensor], launched: Launched) -> Outcome:
        outcome = Outcome([], [], None)
        for position, result in enumerate(results):
            origin = self._read_from(result)
            if origin is not None and result.numel() and not result._version and self._arguments.is_left_out(origin):
                raise TroubleError("golden", f"result {position} of the executor is an output that the call never had")
            outcome.sources.append(None if origin is None else self._arguments.number_of(origin))
            # What was not copied out may share its memory with a tensor that is filled again.
            outcome.results.append(hold(result.clone() if origin is None else result))
        if launched.use_comparator:
            assert self._golden is not None
            goldens = list(leaves(self._golden.results))
            outcome.objections = objections(self._case.accuracy.name, self._executor.task_result, results, goldens)
        return outcome

    def _is_from_launch(self, held: DeviceTensor | None) -> bool:
        return held is not None and self._arguments.is_as_launch_left(self._arguments.number_of(held))

    def _is_plainly_the_operators(self, results: list[torch.Tensor]) -> bool:
        with_elements = [result for result in results if result.numel()]
        if not with_elements or self._was_read_in_call:
            return True
        return all(not result._version and self._is_from_launch(self._read_from(result)) for result in with_elements)

    def _left_out(self, results: list[Held], contents: dict[int, Array]) -> str | None:
        """A hook may mask the outputs, cut them, or compute the results itself, and would then pass any kernel."""
        given, unmoved = sum(len(result.bits) for result in results), self._count_unmoved(results, contents)
        if unmoved == given:
            raise TroubleError("not_exercised", "the executor's results are the same whatever the operator writes")
        if unmoved:
            return f"{unmoved:,} of the {given:,} elements from after_call are the same whatever the operator writes"
        written = sum(held.tensor.numel() for held in device_tensors(self._packages))
        return f"after_call gives {given:,} elements for the {written:,} of the outputs" if given < written else None

    def _count_unmoved(self, results: list[Held], contents: dict[int, Array]) -> int:
        """The elements of the results that stay as they are when every element of the outputs changes."""
        try:
            others = list(map(hold, self._results_after(self._arguments.flipped(contents))))
        except Exception:
            return 0  # it cannot work with such values, and so it reads them
        return sum(
            _count_same(result.bits, other.bits)
            for result, other in zip(results, others, strict=False)
            if (result.dtype, result.shape) == (other.dtype, other.shape)
        )


def _count_same(first: Array, second: Array) -> int:
    """By their bits, so that a NaN is the same as itself."""
    as_bytes = f"V{first.itemsize}"
    return int((first.view(as_bytes) == second.view(as_bytes)).sum())


def _copy_of(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: copy.copy(value) if isinstance(value, list | dict) else value for name, value in attributes.items()}
