"""Finds the mistakes in an operator's statement, any of which would otherwise weaken its tests in silence."""

import dataclasses
import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from ...common.names import PRODUCTS
from ...common.text import suggest
from ...golden.data import CLASSES, Data, Named, is_class
from ...golden.dtypes import DType
from ...golden.targets import Scope
from .following import follows, misstatement
from .modes import Mode
from .notable import misnamed
from .operator import Alternative, Operator, Outcome, Precision, Property, Random, Rule, Support, Unspecified
from .quantised import Quantised, Rounding
from .routes import ROUTED_SIZES
from .rules import rules_of

_FIELDS = [field.name for field in dataclasses.fields(Operator)]
_REQUIRED = ("golden", "dtypes")
FUNCTIONS_OF_THE_CALL = ("shape", "dtype", "compute", "lenient", "unused", "through", "independent", "rows")
_OTHER_FUNCTIONS = ("torch_call", "scale")
_FLAGS = ("gathers", "overwrites", "roomy", "reshapes", "reformats", "may_saturate", "deterministic", "tagged")
_TENSORS, _SCALARS = ("tensor", "tensors"), ("scalar", "scalars")
_ARRAYS = ("ints", "floats", "bools", "tensors", "scalars", "text")


class ContractError(ValueError):
    """A mistake in a call of `define`. Whoever loads the executor adds its file."""


def check_field_names(names: Collection[str]) -> None:
    for name in names:
        if name not in _FIELDS:
            advice = suggest(name, _FIELDS) or " docs/adding-an-operator.md lists the fields."
            raise ContractError(f'unknown field "{name}".{advice}')
    for name in _REQUIRED:
        if name not in names:
            raise ContractError(f'the field "{name}" is missing.')


def check(op: Operator) -> None:
    _check_settings(op)
    _check_dtypes(op)
    _check_arguments(op)
    _check_modes(op)
    _check_rules(op)
    _check_leeway(op)
    _check_properties(op)
    _check_random(op)
    _check_quantised(op)
    _check_data(op)
    _check_notable(op)
    _check_forms(op)
    _check_routes(op)


@contextmanager
def inside(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ContractError(f"{place}: {error}") from None


def require(holds: object, value: object, wanted: str) -> None:
    if not holds:
        raise ContractError(f"{value!r} is not {wanted}.")


def _require_function(value: object) -> None:
    require(callable(value), value, "a function")


def choose(what: str, word: object, choices: Collection[str]) -> None:
    if not isinstance(word, str) or word not in choices:
        shown = f'"{word}"' if isinstance(word, str) else repr(word)
        listed = ", ".join(f'"{choice}"' for choice in choices)
        advice = f"Choose from {listed}." if choices else "There is none to choose from."
        raise ContractError(f"{shown} is no {what}.{suggest(str(word), choices)} {advice}")


def _members(value: Any, example: str) -> Iterable[Any]:
    """A lone name in brackets, which lacks its comma, is the usual mistake."""
    require(isinstance(value, Collection) and not isinstance(value, str), value, f"a sequence such as {example}")
    return value


def _mapping(value: Any) -> Mapping[str, Any]:
    require(isinstance(value, Mapping), value, "a dict")
    return value


def _is_pair_of_numbers(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and all(type(number) is int for number in value)


def _check_products(products: Any) -> None:
    for product in _members(products, '("A2", "A3")'):
        choose("product", product, PRODUCTS)


def _check_scope(scope: Scope) -> None:
    with inside("on"):
        _check_products(scope.on)
    for name, release in (("since", scope.since), ("until", scope.until)):
        with inside(name):
            require(isinstance(release, tuple) and _is_pair_of_numbers(release), release, "a release such as (9, 0)")
    if scope.since > scope.until:
        raise ContractError(f"no release is since {scope.since} and until {scope.until}. Did you mean to swap them?")


def _check_settings(op: Operator) -> None:
    if not op.tensors:
        raise ContractError("it has no tensor parameter.")
    with inside("precision"):
        choose("precision", op.precision, get_args(Precision))
    with inside("products"):
        _check_products(op.products)
        require(op.products, op.products, "one or more products")
    with inside("flushes"):
        _check_products(op.flushes)
    with inside("ranks"):
        in_order = _is_pair_of_numbers(op.ranks) and 0 <= op.ranks[0] <= op.ranks[1]
        require(in_order, op.ranks, "the lowest and the highest rank, such as (1, 8)")
    for name in _FLAGS:
        with inside(name):
            require(getattr(op, name) in (True, False), getattr(op, name), "True or False")
    given = [name for name in (*FUNCTIONS_OF_THE_CALL, *_OTHER_FUNCTIONS) if getattr(op, name) is not None]
    for name in ("golden", "scalar_dtype", *given):
        with inside(name):
            _require_function(getattr(op, name))


def _check_dtype_list(dtypes: Any) -> None:
    for dtype in _members(dtypes, "[FLOAT32, FLOAT16]"):
        require(isinstance(dtype, DType), dtype, 'a dtype such as FLOAT32 or dtype_named("uint32")')


def _check_dtypes(op: Operator) -> None:
    with inside("dtypes"):
        for support in _members(op.dtypes, "[Support([FLOAT32])]"):
            require(isinstance(support, Support), support, "a Support, such as Support([FLOAT32])")
            _check_dtype_list(support.dtypes)
            _check_scope(support)
        if not op.all_dtypes:
            raise ContractError("there is none.")
    for name, by_argument in (("mixes", op.mixes), ("fixed", op.fixed)):
        with inside(name):
            for dtypes in _mapping(by_argument).values():
                _check_dtype_list(dtypes)


def _check_arguments(op: Operator) -> None:
    """Each field names only arguments of the kinds that it has an effect on."""
    tensors = op.names(*_TENSORS)
    with_dtype = op.names(*_TENSORS, *_SCALARS, "dtype")
    with inside("lead"):
        if op.lead is not None:
            choose("tensor parameter", op.lead, tensors)
    for field, what, choices in (
        ("outputs", "tensor parameter", tensors),
        ("updated", "output", op.outputs),
        ("partly_written", "output", op.outputs),
        ("fractals", "tensor parameter", op.tensors),
        ("optional", "parameter", op.parameters),
    ):
        with inside(field):
            for name in _members(getattr(op, field), '("out",)'):
                choose(what, name, choices)
    for field, what, choices in (
        ("mixes", "parameter with a dtype", with_dtype),
        ("fixed", "parameter with a dtype", with_dtype),
        ("scratch", "input tensor", op.input_tensors),
        ("lengths", "array or list parameter", op.names(*_ARRAYS)),
        ("data", "tensor or scalar parameter", op.names(*_TENSORS, *_SCALARS)),
        ("usual_data", "tensor or scalar parameter", op.names(*_TENSORS, *_SCALARS)),
    ):
        with inside(field):
            for name in _mapping(getattr(op, field)):
                choose(what, name, choices)
    _check_converts(op, op.converts)
    if op.reformats and (op.shape is None or op.written != op.in_place or op.per_member):
        raise ContractError("reformats: it needs `shape`, and each output must be one tensor that is written in place.")
    if op.gathers and op.shape is None:
        raise ContractError("gathers: it needs `shape`.")
    with inside("lengths"):
        for length in op.lengths.values():
            require(isinstance(length, int), length, "a length")
    with inside("may_alias"):
        for output, source in _mapping(op.may_alias).items():
            choose("output", output, op.pure_outputs)
            choose("input tensor", source, op.input_tensors)


def _check_converts(op: Operator, converts: Any) -> None:
    with inside("converts"):
        for name, find_dtype in _mapping(converts).items():
            choose("scalar parameter", name, op.scalars)
            _require_function(find_dtype)


def _check_modes(op: Operator) -> None:
    with inside("modes"):
        for mode in _members(op.modes, "[Mode(...)]"):
            require(isinstance(mode, Mode), mode, "a Mode")
            with inside(f'"{mode.name}"'):
                require(_members(mode.judged, "(0, 3)"), mode.judged, "one or more settings")
                if mode.of is None:
                    choose("parameter", mode.name, [parameter.name for parameter in op.prototype.parameters])
                else:
                    _require_function(mode.of)


def _check_rules(op: Operator) -> None:
    with inside("rules"):
        for rule in _members(op.rules, "[Rule(...)]"):
            require(isinstance(rule, Rule), rule, "a Rule")
            require(isinstance(rule.name, str), rule.name, "the name of a rule")
            with inside(f'"{rule.name}"'):
                if rule.broken is not None:
                    _require_function(rule.broken)
                choose("outcome", rule.outcome, get_args(Outcome))
                is_status = rule.status is None or isinstance(rule.status, int)
                require(is_status, rule.status, "a status such as 161002, or None for any")
                _check_scope(rule)
        rules_of(op)


def _check_leeway(op: Operator) -> None:
    with inside("alternatives"):
        for other in _members(op.alternatives, "[Alternative(...)]"):
            require(isinstance(other, Alternative), other, "an Alternative")
            for function in (other.golden, other.compute, other.when, other.scale):
                if function is not None:
                    _require_function(function)
            if other.scale is not None and not other.instead:
                raise ContractError('"scale" has an effect only with "instead".')
            _check_converts(op, other.converts or {})
            _check_scope(other)
    with inside("unspecified"):
        for entry in _members(op.unspecified, "[Unspecified(...)]"):
            require(isinstance(entry, Unspecified), entry, "an Unspecified")
            _require_function(entry.where)
            _check_scope(entry)


def _check_properties(op: Operator) -> None:
    with inside("properties"):
        for entry in _members(op.properties, "[Property(...)]"):
            require(isinstance(entry, Property), entry, "a Property")
            require(isinstance(entry.name, str), entry.name, "the name of a property")
            with inside(f'"{entry.name}"'):
                choose("output", entry.output, op.written)
                if len(entry.functions) != 1:
                    raise ContractError('give one of "holds", "due" and "tally".')
                if entry.tally is not None and op.random is None:
                    raise ContractError('a tally needs the field "random".')
                _require_parameters(entry.functions[0], ["c", *op.inputs, *op.written])
                if entry.when is not None:
                    _require_function(entry.when)
                _check_scope(entry)


def _check_random(op: Operator) -> None:
    if op.random is None:
        return
    with inside("random"):
        require(isinstance(op.random, Random), op.random, 'a Random, such as Random(("seed",), entropy)')
        for name in _members(op.random.seeds, '("seed",)'):
            choose("integer parameter", name, op.names("int"))
        with inside("entropy"):
            _require_parameters(op.random.entropy, ["c", *op.inputs])
        if not any(entry.tally for entry in op.properties):
            raise ContractError("no property has a tally, so the distribution would never be judged.")


def _check_quantised(op: Operator) -> None:
    if op.quantised is None:
        return
    with inside("quantised"):
        require(isinstance(op.quantised, Quantised), op.quantised, "a Quantised, such as Quantised(2**-20)")
        within, rounding = op.quantised.within, op.quantised.rounding
        if not callable(within):
            require(isinstance(within, int | float) and 0 <= within < 1, within, "a relative error such as 2**-20")
        if not callable(rounding):
            choose("rounding", rounding, get_args(Rounding))


def _require_parameters(function: Any, names: list[str]) -> None:
    _require_function(function)
    try:
        inspect.signature(function).bind(*names)
    except TypeError:
        raise ContractError(f"its function must take {len(names)} arguments: {', '.join(names)}.") from None


def _check_data(op: Operator) -> None:
    for field, by_argument in (("data", op.data), ("usual_data", op.usual_data)):
        for name, data in by_argument.items():
            with inside(f'{field}: "{name}"'):
                if follows(data):
                    choose("input tensor", name, op.input_tensors)
                if not callable(data):
                    check_values(op, name, data)


def check_values(op: Operator, name: str, values: object) -> None:
    if not isinstance(values, Data) and (flaw := misstatement(op, name, values)):
        raise ContractError(f"it {flaw}.")
    if isinstance(values, Named) and not is_class(values.name):
        choose("class of data", values.name, CLASSES)


def _check_notable(op: Operator) -> None:
    with inside("notable"):
        for name, classes in _mapping(op.notable).items():
            choose("input tensor", name, op.input_tensors)
            if name in op.data and follows(op.data[name]):
                raise ContractError(f'"{name}" has `data` that follows the call, so no other values are valid.')
            if not callable(classes) and (flaw := misnamed(classes)):
                raise ContractError(f'"{name}": {flaw}')


def _check_routes(op: Operator) -> None:
    with inside("shapes"):
        for shape in _members(op.shapes, "[(4096, 1024)]"):
            is_shape = isinstance(shape, tuple) and all(type(extent) is int and extent > 0 for extent in shape)
            require(is_shape, shape, "a shape such as (4096, 1024)")
    with inside("routes"):
        _mapping(op.routes)
        for kind, route in op.routes.items():
            require(kind in ROUTED_SIZES, kind, f"one of {', '.join(known.__name__ for known in ROUTED_SIZES)}")
            with inside(kind.__name__):
                _require_function(route)


def _check_forms(op: Operator) -> None:
    with inside("forms"):
        for label, form in _mapping(op.forms).items():
            with inside(f'"{label}"'):
                _require_function(form)
