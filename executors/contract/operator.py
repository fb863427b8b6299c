"""The statement of an operator. Cases, expectations, goldens and the docs' tables all derive from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from ...golden.conversion import promote
from ...golden.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, WIDE_UNSIGNED, DType, Number
from ...golden.layout import Shape, format_tag
from ...golden.targets import PRODUCTS, Release, Scope, as_products
from .call import Call, Tensor
from .following import StatedData
from .modes import Mode, why_unjudged
from .notable import Notable
from .prototype import Parameter, Prototype, parse_prototype
from .quantised import Quantised
from .routes import Route

NULL_POINTER = 161001
INVALID_PARAMETER = 161002
TILING_ERROR = 561002

Precision = Literal["moves", "exact", "elementwise", "accumulates"]
Outcome = Literal["refused", "disputed", "unsettled", "outside"]
# Given the shape under test, the arguments that vary: a shape for a tensor, shapes for a list, else the value.
Form = Callable[[Shape], dict[str, Any] | None]


@dataclass(frozen=True)
class Support(Scope):
    """Dtypes of the first tensor."""

    dtypes: Sequence[DType]
    disputed: bool = False

    @property
    def is_lasting(self) -> bool:
        """Whether no release adds or removes them."""
        return replace(self, on=PRODUCTS).is_everywhere


@dataclass(frozen=True)
class Rule(Scope):
    """Something a call must not do. Named like a standard rule, it changes that one, and `broken` may be left out.

    A call that breaks it must be "refused": with `status`, or with any status where that is None. If it is "disputed",
    the call may be refused or give the right values. If "unsettled", there are no right values: it may be refused or
    accepted, and is not launched. If "outside" the contract, what happens is recorded and never fails.
    """

    name: str
    broken: Callable[[Call], Any] | None = None
    outcome: Outcome = "refused"
    status: int | None = INVALID_PARAMETER
    # A release began to refuse this. Only the nightly tier tries it, so that it blocks no upgrade check of the ci tier.
    tightened: bool = False
    tiling: bool = False  # only tiling enforces it, though it does not demand tiling's own status

    @property
    def needs_tiling(self) -> bool:
        return self.tiling or self.status == TILING_ERROR


@dataclass(frozen=True)
class Alternative(Scope):
    """Another result that is as right, element by element. Each field but `when` replaces the operator's.

    With `instead`, it is the only right one on a target that it is known to cover.
    """

    golden: Callable[..., Any] | None = None
    compute: Callable[[Call], DType | None] | None = None
    converts: Mapping[str, Callable[[Call], DType]] | None = None
    when: Callable[[Call], Any] | None = None  # the calls for which it is right, if not all
    instead: bool = False
    scale: Callable[..., Any] | None = None  # only with `instead`


@dataclass(frozen=True)
class Unspecified(Scope):
    """Elements for which any value is right. A case warns when it has relied on this.

    `where` gets the call and then the golden's arguments, and returns a mask that broadcasts to each output.
    """

    where: Callable[..., Any]


@dataclass(frozen=True)
class Property(Scope):
    """What makes an output right, where several results are. The output's properties then decide, and not its golden.

    Give one of three functions. Each gets the call, the golden's arguments, and then every output as the device left
    it, which may be anything. `holds` returns a mask of the elements of `output` that are right. `due` returns the
    values that `output` must have, which are compared as a golden's are. `tally` returns a `Tally` of a random output.
    """

    name: str
    output: str
    _: KW_ONLY
    holds: Callable[..., Any] | None = None
    due: Callable[..., Any] | None = None
    tally: Callable[..., Any] | None = None
    when: Callable[[Call], Any] | None = None  # the calls that it speaks of, if not all

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [function for function in (self.holds, self.due, self.tally) if function is not None]


@dataclass(frozen=True)
class Random:
    """The operator draws at random, and each of the integer arguments in `seeds` decides what it draws.

    `entropy` gets the call and the golden's arguments. It returns a number of bits, n, such that no result has a
    greater chance than 2^-n.
    """

    seeds: tuple[str, ...]
    entropy: Callable[..., Any]


def promoted(call: Call, *names: str) -> DType | None:
    """The common dtype of the first tensor and these arguments."""
    for name in names:
        getattr(call, name)  # `members` would pass over a misspelt name
    common: DType | None = call.lead.dtype
    for member in call.members(*names):
        if common is not None:
            common = promote(common, member.dtype)
    return common


# NumPy's takes as long as the rest of building a call.
_broadcast = lru_cache(maxsize=4096)(np.broadcast_shapes)


def lead_dtype(call: Call) -> DType:
    return call.lead.dtype


def usual_scalar_dtype(tensor: DType, value: Number) -> DType:
    """What torch_npu would send, except that 3.0 and 3 are the same number."""
    if isinstance(value, complex):
        return COMPLEX128
    if tensor in WIDE_UNSIGNED or tensor.is_minifloat:
        return tensor
    if isinstance(value, bool):
        return BOOL
    return INT64 if not tensor.is_inexact and float(value).is_integer() and abs(value + 0.5) <= 2**63 else FLOAT64


@dataclass(frozen=True, eq=False)
class Operator:
    """docs/adding-an-operator.md explains each field."""

    declaration: str
    _: KW_ONLY
    golden: Callable[..., Any]
    dtypes: Sequence[Support]
    aten: str | None = None
    torch_call: Callable[..., Any] | None = None
    precision: Precision = "elementwise"
    products: Sequence[str] = PRODUCTS
    ranks: tuple[int, int] = (0, 8)

    lead: str | None = None  # the tensor that `dtypes` and `ranks` speak of, if not the first
    outputs: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()  # outputs that are read too, though their names do not end in Ref
    partly_written: tuple[str, ...] = ()  # outputs of which `unspecified` or a property leaves some elements free
    tagged: bool = False  # formats name the dimensions, and a tensor usually has that of its rank
    fractals: tuple[str, ...] = ()  # the tensors that may lie in FRACTAL_NZ
    optional: tuple[str, ...] = ()
    unused: Callable[[Call], Sequence[str]] | None = None  # the outputs that a call is given and need not fill
    scratch: Mapping[str, Callable[[Call], Any]] = field(default_factory=dict)  # inputs, and the calls that spoil them
    overwrites: bool = False
    shape: Callable[[Call], Any] | None = None
    dtype: Callable[[Call], Any] | None = None
    roomy: bool = False
    reshapes: bool = False
    reformats: bool = False  # an in-place tensor is rewritten in a private format, whose storage has this `shape`
    may_alias: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)  # set only by `aliased`

    mixes: Mapping[str, Sequence[DType]] = field(default_factory=dict)
    fixed: Mapping[str, Sequence[DType]] = field(default_factory=dict)
    compute: Callable[[Call], DType | None] | None = None
    converts: Mapping[str, Callable[[Call], DType]] = field(default_factory=dict)
    scalar_dtype: Callable[[DType, Number], DType] = usual_scalar_dtype
    lengths: Mapping[str, int] = field(default_factory=dict)

    modes: Sequence[Mode] = ()
    rules: Sequence[Rule] = ()
    lenient: Callable[[Call], Any] | None = None
    alternatives: Sequence[Alternative] = ()
    unspecified: Sequence[Unspecified] = ()
    properties: Sequence[Property] = ()
    random: Random | None = None
    quantised: Quantised | None = None
    flushes: Sequence[str] = ()  # the products that may take subnormal operands and results for zero
    may_saturate: bool = False  # an integer result that does not fit may stop at the limit instead of wrapping
    through: Callable[[Call], DType | None] | None = None  # a coarser dtype than `compute` that sets the tolerance
    scale: Callable[..., Any] | None = None
    independent: Callable[[Call], int] | None = None
    rows: Callable[[Call], Mapping[str, int]] | None = None  # of some inputs, the axis that is the output's first
    gathers: bool = False  # the golden gets its inputs whole and as they are, and then the rows that it is to give
    deterministic: bool = True

    forms: Mapping[str, Form] = field(default_factory=lambda: {"plain": lambda shape: {}})
    shapes: Sequence[Shape] = ()  # at which a kernel changes its route
    routes: Mapping[type, Route] = field(default_factory=dict)
    data: Mapping[str, StatedData] = field(default_factory=dict)
    usual_data: Mapping[str, StatedData] = field(default_factory=dict)  # unlike `data`, special values still apply
    notable: Mapping[str, Notable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("products", "flushes"):
            object.__setattr__(self, name, as_products(getattr(self, name)))

    @cached_property
    def prototype(self) -> Prototype:
        return parse_prototype(self.declaration)

    @cached_property
    def name(self) -> str:
        return self.prototype.name

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {p.name: p for p in self.prototype.parameters if p.name not in self.aliases}

    @cached_property
    def aliased(self) -> "Operator":
        """The same operator, called with each output of `may_alias` in the memory of its input."""
        own = {name: dtypes for name, dtypes in self.mixes.items() if name not in self.may_alias}
        # Rules are kept where they still apply, since some speak only of separate outputs.
        rules = [rule for rule in self.rules if rule.broken or rule.name not in ("output shape", "same dtype")]
        written = tuple(self.may_alias.values())
        return replace(self, aliases=self.may_alias, may_alias={}, outputs=written, mixes=own, rules=rules)

    @cache  # noqa: B019  (operators live as long as the process)
    def names(self, *kinds: str) -> tuple[str, ...]:
        return tuple(name for name, parameter in self.parameters.items() if parameter.kind in kinds)

    @cached_property
    def tensors(self) -> tuple[str, ...]:
        """The lead comes first."""
        return tuple(sorted(self.names("tensor", "tensors"), key=lambda name: name != self.lead))

    @cached_property
    def scalars(self) -> tuple[str, ...]:
        return self.names("scalar", "scalars")

    @cached_property
    def in_place(self) -> tuple[str, ...]:
        """CANN's names for arguments that are both read and written end in Ref, but for a few called `self`."""
        others = (*self.updated, *self.aliases.values())
        named = tuple(name for name in self.tensors if name.endswith("Ref") or name in others)
        if not named and not self.outputs and self.name.startswith("aclnnInplace"):
            return self.names("tensor", "tensors")[:1]
        return named

    @cached_property
    def written(self) -> tuple[str, ...]:
        """In the order in which the golden returns them."""
        return self.outputs or self.in_place or self.tensors[-1:]

    def filled(self, call: Call) -> tuple[str, ...]:
        """The outputs in which this call must leave a result."""
        unused = self.unused(call) if self.unused else ()
        return tuple(name for name in self.written if name not in unused)

    @cached_property
    def pure_outputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.written if name not in self.in_place)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The golden's arguments."""
        return tuple(name for name in self.parameters if name not in self.pure_outputs)

    @cached_property
    def input_tensors(self) -> tuple[str, ...]:
        return tuple(name for name in self.tensors if name in self.inputs)

    @cached_property
    def per_member(self) -> bool:
        """Whether the golden is applied to each member of the lists in turn."""
        return self.parameters[self.written[0]].kind == "tensors" and not self.gathers

    @cached_property
    def all_dtypes(self) -> tuple[DType, ...]:
        """On any product and release."""
        return tuple(dict.fromkeys(dtype for support in self.dtypes for dtype in support.dtypes))

    @cache  # noqa: B019
    def supported(self, product: str, release: Release) -> dict[DType, bool]:
        """The dtypes of this product and release, each with whether it is disputed. Empty if it is not offered."""
        if product not in self.products:
            return {}
        supports = [support for support in self.dtypes if support.covers(product, release)]
        disputed = {dtype: True for support in supports if support.disputed for dtype in support.dtypes}
        settled = {dtype: False for support in supports if not support.disputed for dtype in support.dtypes}
        return disputed | settled

    @cached_property
    def judged_tensors(self) -> tuple[str, ...]:
        """Without those that must be null for a call to be judged."""
        absent = {mode.name for mode in self.modes if mode.of is None and not any(mode.judged)}
        return tuple(name for name in self.tensors if name not in absent)

    def why_unjudged(self, call: Call) -> str | None:
        """Names the modes of this call that the golden does not know, if it has any."""
        for (name, _), tensor in call.slots(self.tensors):
            if name not in self.fractals and tensor.in_fractals:
                return f"its contract does not judge calls with {name} in FRACTAL_NZ"
        return why_unjudged(self.modes, call)

    def usual_format(self, rank: int) -> str:
        return format_tag(rank) if self.tagged else "ND"

    def is_exact(self, output: DType) -> bool:
        return self.precision in ("moves", "exact") or not output.is_inexact or self.quantises(output)

    def quantises(self, output: DType) -> bool:
        return self.quantised is not None and self.quantised.covers(output)

    def rounded_in(self, call: Call, output: DType) -> list[DType]:
        """The dtypes that a result passes through. The coarsest sets its tolerance."""
        on_the_way = [find(call) for find in (self.compute, self.through) if find is not None]
        return [output, *(dtype for dtype in on_the_way if dtype is not None)]

    def working_dtype(self, call: Call) -> DType:
        """The dtype that the operands are computed in."""
        common = self.compute(call) if self.compute else None
        return common or call.lead.dtype

    def call(self, args: Mapping[str, Any]) -> Call:
        """Complete a call. An output may be left out, or given as a dict of some of its fields."""
        lead = args.get(self.tensors[0])
        if not self.input_tensors:
            lead = self._lead_output(args.get(self.tensors[0], {}))
        if isinstance(lead, list):
            lead = next(iter(lead), None)
        if not isinstance(lead, Tensor):
            lead = None
        complete = {name: args.get(name) for name in self.parameters}
        for name in self.pure_outputs:
            complete[name] = args.get(name, {})
        partial = Call(complete, lead)
        try:
            shapes = self.output_shapes(partial)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            shapes = {}  # the call is invalid, and must still be passed with some output
        for name in self.pure_outputs:
            complete[name] = self._completed_output(name, partial, shapes.get(name))
        call = Call(complete, lead if self.input_tensors else complete[self.tensors[0]])
        for output, source in self.aliases.items():
            call.__dict__[output] = complete[source]
        return call

    def _lead_output(self, given: Any) -> Any:
        """An operator that reads no tensor is led by its output, of which only the dtype is known at first."""
        return Tensor(given.get("dtype", self.all_dtypes[0]), (1,)) if isinstance(given, dict) else given

    def output_shapes(self, call: Call) -> dict[str, Any]:
        """Raises for arguments that have no result. A list's entry is a list of shapes."""
        if self.per_member:
            return dict.fromkeys(self.written, self._member_shapes(call))
        if self.shape is None:
            shapes = {tensor.shape for tensor in call.members(*self.input_tensors)}
            broadcast = shapes.pop() if len(shapes) == 1 else _broadcast(*shapes)
            return dict.fromkeys(self.written, broadcast)
        found = self.shape(call)
        one_each = [found] if len(self.written) == 1 else found
        pairs = zip(self.written, map(tuple, one_each), strict=True)
        return {name: [shape] if name in self.names("tensors") else shape for name, shape in pairs}

    def _member_shapes(self, call: Call) -> list[Shape]:
        """Those of the lead's members, unless `shape` gives a list with one for each."""
        found = self.shape(call) if self.shape else None
        if isinstance(found, list) and all(isinstance(shape, tuple) for shape in found):
            return found
        return [member.shape for member in call.members(self.tensors[0])]

    def output_dtype(self, name: str, call: Call) -> DType:
        if self.dtype is not None:
            found = self.dtype(call)
            return found if isinstance(found, DType) else found[self.written.index(name)]
        if name in self.fixed:
            return self.fixed[name][0]
        return self.working_dtype(call)

    def _completed_output(self, name: str, call: Call, shape: Any) -> Any:
        given = call.args[name]
        if given is None or isinstance(given, Tensor):
            return given
        first, is_list = call.members(*self.input_tensors[:1]), self.parameters[name].kind == "tensors"
        if is_list and self.gathers:
            model = self._usual_output(name, call, shape[0] if shape else None)
            return [_with_fields(model, member) for member in (given if isinstance(given, list) else [given])]
        if is_list:
            shapes = shape if self.per_member and shape else [member.shape for member in first]
            pairs = zip(first, shapes, strict=False)
            models = [Tensor(member.dtype, own, format=self._format_like(member)) for member, own in pairs]
            models = models or [Tensor(self.all_dtypes[0], (1,))]
            fields = given if isinstance(given, list) else [given] * len(models)
            return [_with_fields(models[min(index, len(models) - 1)], member) for index, member in enumerate(fields)]
        return _with_fields(self._usual_output(name, call, shape), given)

    def _usual_output(self, name: str, call: Call, shape: Any) -> Tensor:
        first = call.members(*self.input_tensors[:1])
        lead = first[0] if first else Tensor(self.all_dtypes[0], (1,))
        try:
            dtype = self.output_dtype(name, call)
        except (AttributeError, LookupError, TypeError, ValueError):
            dtype = lead.dtype
        shape = lead.shape if shape is None else tuple(max(extent, 0) for extent in shape)
        own_format = self._format_like(lead) if len(shape) == lead.rank else self.usual_format(len(shape))
        return Tensor(dtype, shape, format=own_format)

    def _format_like(self, model: Tensor) -> str:
        """An output takes over a tag, but not a way of storing."""
        return self.usual_format(model.rank) if model.in_fractals else model.format


def _with_fields(model: Tensor, fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return Tensor(**{"dtype": model.dtype, "shape": model.shape, "format": model.format, **fields})
