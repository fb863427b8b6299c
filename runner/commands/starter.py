"""The text of the executor and the case file that `opconform new` writes. What a header cannot say is a guess."""

import json
import keyword
import re
import textwrap
from dataclasses import replace
from typing import Any

from ...executors.contract.prototype import Parameter, Prototype

_TENSOR = {"dtype": "float32", "values": [[1, 2, 3], [4, 5, 6]]}
# For each kind of parameter, an argument as a case file writes it.
_EXAMPLES: dict[str, Any] = {
    "tensor": _TENSOR,
    "tensors": [_TENSOR],
    "scalar": 2.0,
    "scalars": [2.0],
    "ints": [1],
    "floats": [1.0],
    "bools": [False],
    "text": "",
    "dtype": "float32",
    "bool": False,
    "float": 1.0,
    "int": 1,
}
_DERIVED_BY_THEMSELVES = ("tensor", "tensors", "scalar", "scalars")
_NAMED_AS_OUTPUT = re.compile(r"out(put)?(Optional)?|\w+Out(Optional)?")
_EXECUTOR = '''\
"""{name}. The guide docs/adding-an-operator.md of opconform explains every field."""

from opconform.executors import FLOAT16, FLOAT32, Support, {define}


def golden({arguments}):
    """Return {outputs}, computed with torch on the CPU."""
    raise NotImplementedError("the golden of {name} has not been written yet")


{define}(
{declaration},
    golden=golden,
    # Only the prototype comes from the header. Check the rest against the operator's documentation.
{fields}
)
'''


def _tensors(prototype: Prototype) -> list[Parameter]:
    return [parameter for parameter in prototype.parameters if parameter.kind in ("tensor", "tensors")]


def _with_ref(prototype: Prototype) -> Prototype:
    """An argument that is read and written is known by a name that ends in Ref, which some headers do not give it."""
    tensors = _tensors(prototype)
    if "Inplace" not in prototype.name or any(tensor.name.endswith("Ref") for tensor in tensors):
        return prototype
    renamed = replace(tensors[0], name=f"{tensors[0].name}Ref")
    return replace(prototype, parameters=tuple(renamed if p is tensors[0] else p for p in prototype.parameters))


def _outputs(prototype: Prototype) -> list[str]:
    """Generated headers declare every tensor const, and some others none."""
    tensors = _tensors(prototype)
    first, const_tells = tensors[0], any(tensor.const for tensor in tensors)

    def is_written(tensor: Parameter) -> bool:
        return bool(_NAMED_AS_OUTPUT.fullmatch(tensor.name)) or (const_tells and not tensor.const)

    written = [t.name for t in tensors if t.name.endswith("Ref") or (t is not first and is_written(t))]
    return written or [tensors[-1].name]


def _inputs(prototype: Prototype) -> list[Parameter]:
    outputs = _outputs(prototype)
    return [p for p in prototype.parameters if p.name not in outputs or p.name.endswith("Ref")]


def _literal(parameter: Parameter) -> str:
    return "FLOAT32" if parameter.kind == "dtype" else repr(_EXAMPLES[parameter.kind]).replace("'", '"')


def _names(names: list[str]) -> str:
    return repr(tuple(names)).replace("'", '"')


def _declared(parameter: Parameter) -> str:
    return f"const {parameter}" if parameter.const else str(parameter)


def _python_name(parameter: Parameter) -> str:
    return f"{parameter.name}_" if keyword.iskeyword(parameter.name) else parameter.name


def _family(prototype: Prototype) -> str | None:
    """The function of the elementwise family that it seems to belong to. An integer might be a dimension."""
    names = [tensor.name for tensor in _tensors(prototype)]
    kinds = [parameter.kind for parameter in prototype.parameters if parameter.kind not in ("scalar", "float")]
    leading = [parameter.name for parameter in prototype.parameters[: len(names) - 1]]
    if set(kinds) != {"tensor"} or leading != names[:-1] or _outputs(prototype) != names[-1:]:
        return None
    if any(parameter.name.endswith(("Ref", "Optional")) for parameter in prototype.parameters):
        return None
    if len(names) == 3 and prototype.name.endswith(("Backward", "Grad")):
        return "define_unary_backward"
    return "define_unary" if len(names) == 2 else None


def _family_fields(prototype: Prototype) -> list[str]:
    values = [f'"{p.name}": [{_literal(p)}]' for p in _inputs(prototype) if p.kind not in _DERIVED_BY_THEMSELVES]
    return [f"tries={{{', '.join(values)}}}"] if values else []


def _general_fields(prototype: Prototype) -> list[str]:
    inputs = _inputs(prototype)
    fields = ['precision="elementwise"', f"outputs={_names(_outputs(prototype))}"]
    if optional := [p.name for p in prototype.parameters if p.is_pointer and p.name.endswith("Optional")]:
        fields.append(f"optional={_names(optional)}")
    required = [p.name for p in inputs if p.kind in ("tensor", "tensors") and p.name not in optional]
    if required and _tensors(prototype)[0].name in optional:
        fields.append(f'lead="{required[0]}"')
    if values := [f'"{p.name}": {_literal(p)}' for p in inputs if p.kind not in _DERIVED_BY_THEMSELVES]:
        fields.append(f'forms={{"plain": lambda shape: {{{", ".join(values)}}}}}')
    return fields


def executor_text(prototype: Prototype) -> str:
    prototype = _with_ref(prototype)
    inputs, outputs, family = _inputs(prototype), _outputs(prototype), _family(prototype)
    fields = ["dtypes=[Support([FLOAT32, FLOAT16])]"]
    fields += _family_fields(prototype) if family else _general_fields(prototype)
    declaration = f"{prototype.name}({', '.join(map(_declared, prototype.parameters))})"
    lines = textwrap.wrap(declaration, 110, drop_whitespace=False, break_long_words=False)
    return _EXECUTOR.format(
        name=prototype.name,
        define=family or "define",
        arguments=", ".join(map(_python_name, inputs)),
        outputs=outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})",
        declaration="\n".join(f'    "{line}"' for line in lines),
        fields="\n".join(f"    {field}," for field in fields),
    )


def case_file_text(prototype: Prototype) -> str:
    prototype = _with_ref(prototype)
    args = {parameter.name: _EXAMPLES[parameter.kind] for parameter in _inputs(prototype)}
    lines = ",\n            ".join(f'"{name}": {json.dumps(value)}' for name, value in args.items())
    note = "Add the result, worked out by hand, as expect. It checks the golden."
    # No call is valid by default where only some of the outputs are lists.
    derive = len({p.kind for p in prototype.parameters if p.name in _outputs(prototype)}) == 1
    return (
        f'{{"format": 1, "op": "{prototype.name}", "derive": {json.dumps(derive)},\n "cases": [\n'
        f'  {{"id": "known-answer", "note": "{note}",\n   "args": {{{lines}}}}}\n]}}\n'
    )
