"""One ATK case, written so that the operator's contract gives its golden, or so that an executor does."""

from atk_suites import attr, case, golden, tensor, write_suite

# For each operator: the inputs after the first tensor, and the executor's golden.
OPERATORS = {
    "Tanh": (lambda dtype, shape, values: [], "torch.tanh(x)"),
    "Exp": (lambda dtype, shape, values: [], "torch.exp(x)"),
    "Sigmoid": (lambda dtype, shape, values: [], "torch.sigmoid(x)"),
    "Gelu": (lambda dtype, shape, values: [], "torch.nn.functional.gelu(x, approximate='tanh')"),
    "Softmax": (lambda dtype, shape, values: [attr("dim", "int", -1)], "torch.softmax(x, -1)"),
    "Div": (lambda dtype, shape, values: [tensor("other", dtype, shape, values)], "x / data.kwargs['other']"),
    "ReplicationPad1d": (
        lambda dtype, shape, values: [[attr("padding", "int", pad, "attrs") for pad in (1, 2)]],
        "torch.nn.functional.pad(x, (1, 2), mode='replicate')",
    ),
}
EXECUTOR = "".join(golden(op, f"return {code}") for op, (_, code) in OPERATORS.items())


def atk_case(op, dtype, shape, values, acc="default"):
    return case(op, [tensor("input", dtype, shape, values), *OPERATORS[op][0](dtype, shape, values)], acc=acc)


def write_for(source, folder, cases):
    if source == "contract":
        return write_suite(folder, cases)
    return write_suite(folder, [{**one, "api_type": one["aclnn_name"]} for one in cases], EXECUTOR)
