"""An operator's C prototype, without the workspace size and the executor that end every one."""

import re
from dataclasses import dataclass
from functools import cached_property

# Each C type, with `const` and spaces left out, and the kind of argument that it takes.
KINDS = {
    "aclTensor*": "tensor",
    "aclTensorList*": "tensors",
    "aclScalar*": "scalar",
    "aclScalarList*": "scalars",
    "aclIntArray*": "ints",
    "aclFloatArray*": "floats",
    "aclBoolArray*": "bools",
    "char*": "text",
    "aclDataType": "dtype",
    "bool": "bool",
    "float": "float",
    "double": "float",
    **dict.fromkeys(("int", "int8_t", "uint8_t", "int32_t", "uint32_t", "int64_t", "uint64_t"), "int"),
}
_PHASE_ONE = "GetWorkspaceSize"


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str

    @cached_property
    def kind(self) -> str:
        return KINDS[self.c_type]

    @property
    def is_pointer(self) -> bool:
        return self.c_type.endswith("*")


@dataclass(frozen=True)
class Prototype:
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{p.c_type} {p.name}' for p in self.parameters)})"


def parse_prototype(text: str) -> Prototype:
    """Reads `aclnnFoo(const aclTensor* self, ...)`, or the same as a header declares its first phase."""
    found = re.fullmatch(r"[\w\s]*?(\w+)\s*\((.*)\)\s*;?\s*", text, re.DOTALL)
    if not found:
        raise ValueError(f'"{text}" is not a C prototype such as aclnnFoo(const aclTensor* self, aclTensor* out)')
    name = found[1].removesuffix(_PHASE_ONE)
    declarations = [part.strip() for part in found[2].split(",") if part.strip()]
    if declarations and "aclOpExecutor" in declarations[-1]:
        del declarations[-2:]
    return Prototype(name, tuple(_parameter(declaration, name) for declaration in declarations))


def _parameter(declaration: str, op: str) -> Parameter:
    *type_words, name = [word for word in re.findall(r"\w+|\S", declaration) if word != "const"] or [""]
    c_type = "".join(type_words)
    if c_type not in KINDS or not name.isidentifier():
        raise ValueError(f'{op} has a parameter that cannot be passed: "{declaration}"')
    return Parameter(name, c_type)
