"""An operator's C prototype, without the workspace size and the executor that end every one."""

import itertools
import re
from dataclasses import dataclass, field
from functools import cached_property

_INTEGERS = ("int", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)))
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
    **dict.fromkeys(_INTEGERS, "int"),
}
# Other spellings of the same types on 64-bit Linux.
_SYNONYMS = {
    **dict.fromkeys(("long", "longint", "longlong", "longlongint", "ssize_t"), "int64_t"),
    **dict.fromkeys(("size_t", "unsignedlong", "unsignedlonglong"), "uint64_t"),
    **dict.fromkeys(("unsigned", "unsignedint"), "uint32_t"),
    "aclFormat": "int",
}
PHASE_ONE = "GetWorkspaceSize"


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str
    # Only a hint: CANN declares some tensors const and writes them.
    const: bool = field(default=False, compare=False)

    @cached_property
    def kind(self) -> str:
        return KINDS[self.c_type]

    @property
    def is_pointer(self) -> bool:
        return self.c_type.endswith("*")

    def __str__(self) -> str:
        return f"{self.c_type} {self.name}"


@dataclass(frozen=True)
class Prototype:
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def is_called_like(self, other: "Prototype") -> bool:
        """Whether the types agree by position. Names and `const` do not count."""
        return self._c_types == other._c_types

    @cached_property
    def _c_types(self) -> list[str]:
        return ["int32_t" if parameter.c_type == "int" else parameter.c_type for parameter in self.parameters]


def parse_prototype(text: str) -> Prototype:
    """Reads `aclnnFoo(const aclTensor* self, ...)`, or the same as a header declares its first phase."""
    found = re.fullmatch(r"[\w\s]*?(\w+)\s*\((.*)\)\s*;?\s*", text, re.DOTALL)
    if not found:
        raise ValueError(f'"{text}" is not a C prototype such as aclnnFoo(const aclTensor* self, aclTensor* out)')
    name = found[1].removesuffix(PHASE_ONE)
    declarations = [part.strip() for part in found[2].split(",") if part.strip()]
    if declarations and "aclOpExecutor" in declarations[-1]:
        del declarations[-2:]
    return Prototype(name, tuple(_parameter(declaration, name, n) for n, declaration in enumerate(declarations)))


def _parameter(declaration: str, op: str, position: int) -> Parameter:
    words = re.findall(r"\w+|\S", declaration.partition("=")[0])
    kept = [word for word in words if word not in ("const", "struct", "enum", "__restrict", "__restrict__")]
    if _SYNONYMS.get("".join(kept), "".join(kept)) in KINDS:
        kept.append(f"argument{position}")
    *type_words, name = kept or [""]
    c_type = _SYNONYMS.get("".join(type_words), "".join(type_words))
    if c_type not in KINDS or not name.isidentifier():
        raise ValueError(f'{op} has a parameter that cannot be passed: "{" ".join(declaration.split())}"')
    before_the_star = itertools.takewhile(lambda word: word != "*", words)
    return Parameter(name, c_type, "const" in before_the_star)
