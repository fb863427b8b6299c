"""Operators with no contract, for a `RecordingCann`, and the words for their case files."""

IN, OUT = "const aclTensor*", "aclTensor*"
UNARY = [(IN, "x"), (OUT, "out")]
NEGATE = "EACH(out) F(out, i) = -F(x, i);"
BY_VALUE = ["int8_t", "int", "int32_t", "uint32_t", "int64_t", "uint64_t", "bool", "float", "double", "aclDataType"]
POINTERS = ["aclScalar", "aclScalarList", "aclIntArray", "aclFloatArray", "aclBoolArray", "aclTensorList", "char"]

OPERATORS = {
    "aclnnNegate": (UNARY, NEGATE),
    "aclnnLazy": (UNARY, ""),
    "aclnnHalfway": (UNARY, "EACH(out) if (2 * i < size) F(out, i) = F(x, i);"),
    "aclnnDice": (UNARY, "EACH(out) F(out, i) = rand();"),
    "aclnnVandal": (UNARY, f"{NEGATE} F(x, 1) = 77;"),
    "aclnnSpill": (UNARY, f"{NEGATE} ((float *)at(out, 0))[size_of(out) + 40] = 77;"),
    "aclnnDense": (UNARY, "EACH(out) ((float *)at(out, 0))[i] = -F(x, i);"),
    "aclnnWholeStorage": (UNARY, "for (int i = 0; i < 256; i++) ((float *)out->data)[i] = ((float *)x->data)[i];"),
    "aclnnBytes": ([(IN, "x"), (OUT, "out"), ("int64_t", "n")], "memcpy(out->data, x->data, n);"),
    "aclnnAllConst": ([(IN, "x"), (IN, "y"), (IN, "scale")], "EACH(y) F(y, i) = F(x, i); F(scale, 0) = 2;"),
    "aclnnSpare": ([(IN, "x"), (IN, "yOut"), (IN, "unusedOut")], "EACH(yOut) F(yOut, i) = F(x, i);"),
    "aclnnPick": ([(IN, "x"), (IN, "slots"), (OUT, "out")], "if (*(int *)at(slots, 0) >= 0) F(out, 0) = F(x, 0);"),
    "aclnnEveryType": (
        [
            *((c_type, f"value{number}") for number, c_type in enumerate(BY_VALUE)),
            *((f"const {c_type}*", f"pointer{number}") for number, c_type in enumerate(POINTERS)),
            (IN, "maskOptional"),
            (OUT, "out"),
        ],
        "EACH(out) F(out, i) = 1;",
    ),
    "aclnnInterleaveRope": (
        [(IN, "x"), (IN, "cos"), (IN, "sin"), ("int64_t", "mode"), (OUT, "out")],
        "if (mode || size_of(out) != size_of(x)) return 161002; EACH(out) memcpy(at(out, i), at(x, i), 2);",
    ),
    "aclnnAdd": (
        [(IN, "a"), (IN, "b"), ("const aclScalar*", "alpha"), (OUT, "out")],
        "EACH(out) F(out, i) = F(a, i) + F(b, i);",
    ),
}


def floats(*shape, **more):
    return {"dtype": "float32", "shape": list(shape), **more}


def inside(name, at=0, strides=None, offset=0):
    layout = {"layout": {"strides": strides, "offset": offset}} if strides else {}
    return {"memory": {"name": name, "at": at}, **layout}


def prototype_of(op):
    return f"{op}({', '.join(map(' '.join, OPERATORS[op][0]))})"
