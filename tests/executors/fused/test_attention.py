"""The goldens of attention against torch's own, and how little their tolerances let through."""

import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from opconform.cases.discovery import SHIPPED
from opconform.cases.native.arguments import read_call
from opconform.executors.contract.registry import find_operator
from opconform.golden.compare import Comparison
from opconform.golden.dtypes import dtype_named
from opconform.golden.errors import Totals
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.golden.tensors import from_bits, to_bits
from opconform.reports.counts import basis_of
from opconform.runner.device.arena import Arena
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.staging import Staged

FORWARD, BACKWARD = "aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad"
V3, V4 = "aclnnFusedInferAttentionScoreV3", "aclnnFusedInferAttentionScoreV4"
FAR = 2**31 - 1
TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
FROM_BNSD = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "SBH": lambda x: x.permute(2, 0, 1, 3).flatten(2),
}


def golden(name, **arguments):
    op = find_operator(name)
    return op.golden(*(arguments.get(parameter) for parameter in op.inputs))


def noise(*shape):
    return torch.randn(shape, dtype=torch.float64)


def shown(mode, rows, keys, window=FAR):
    """The keys that each query sees."""
    everything, lag = torch.ones(rows, keys, dtype=torch.bool), keys - rows
    causal = everything.tril(lag)
    return {0: everything, 2: everything.tril(), 3: causal, 4: causal.triu(lag - window)}[mode]


@settings(max_examples=40)
@given(
    layout=st.sampled_from(list(FROM_BNSD)),
    mode=st.sampled_from([0, 2, 3, 4]),
    group=st.integers(1, 3),
    rows=st.integers(1, 9),
    keys=st.integers(1, 9),
    value_width=st.sampled_from([4, 8]),
    has_bias=st.booleans(),
)
def test_training_agrees_with_sdpa_and_autograd(layout, mode, group, rows, keys, value_width, has_bias):
    torch.manual_seed(rows * keys)
    operands = noise(2, 2 * group, rows, 8), noise(2, 2, keys, 8), noise(2, 2, keys, value_width)
    seen = shown(mode, rows, keys, window=2) if mode else torch.rand(2, 1, rows, keys) < 0.7
    bias = noise(1, 2 * group, rows, keys) if has_bias else None
    added = torch.where(seen, 0.3 * bias if has_bias else torch.zeros((), dtype=torch.float64), -torch.inf)
    leaves = [operand.clone().requires_grad_() for operand in operands]
    due = scaled_dot_product_attention(*leaves, added, scale=0.3, enable_gqa=True)
    dy = noise(*due.shape)

    laid_out = FROM_BNSD[layout]
    query, key, value = map(laid_out, operands)
    shared = {"query": query, "value": value, "attenMaskOptional": TRIANGLE if mode else ~seen, "scaleValue": 0.3}
    shared |= {"preTokens": 2 if mode else FAR, "nextTokens": 0 if mode else FAR, "sparseMode": mode}
    shared |= {"headNum": 2 * group, "inputLayout": layout}
    peak, total, _, out = golden(FORWARD, key=key, realShiftOptional=bias, **shared)
    left = {"softmaxMaxOptional": peak, "softmaxSumOptional": total, "attentionInOptional": out}
    *gradients, _ = golden(BACKWARD, keyIn=key, pseShiftOptional=bias, dy=laid_out(dy), **left, **shared)
    torch.testing.assert_close(out, laid_out(due.detach()))
    torch.testing.assert_close(gradients, list(map(laid_out, torch.autograd.grad(due, leaves, dy))))


def in_pages(sequences, table, cache):
    """Blocks of 16 tokens, whose spare places hold NaN."""
    blocks = torch.full((table.numel(), 16, 2, sequences[0].shape[-1]), torch.nan, dtype=torch.float64)
    for pages, tokens in zip(table, sequences, strict=True):
        for page, part in zip(pages, tokens.split(16), strict=False):
            blocks[page, : len(part)] = part
    return {
        "BSH": blocks.flatten(2),
        "BNSD": blocks.transpose(1, 2),
        "strips": blocks.unflatten(-1, (-1, 16)).permute(0, 2, 3, 1, 4),
    }[cache]


@settings(max_examples=40)
@given(
    lengths=st.lists(st.tuples(st.integers(1, 5), st.integers(0, 40)), min_size=1, max_size=3),
    mode=st.sampled_from([0, 3, 4]),
    cache=st.sampled_from([None, "BSH", "BNSD", "strips"]),
    has_rope=st.booleans(),
)
def test_packed_and_paged_inference_agrees_with_sdpa(lengths, mode, cache, has_rope):
    torch.manual_seed(len(lengths))
    width = 32 + 64 * has_rope
    queries = [noise(new, 6, width) for new, _ in lengths]
    keys, values = ([noise(new + old, 2, own) for new, old in lengths] for own in (width, 32))
    outs, logarithms = [], []
    for sequence in zip(queries, keys, values, strict=True):
        query, key, value = (tokens.transpose(0, 1) for tokens in sequence)
        seen = shown(mode, query.shape[1], key.shape[1], window=7)
        outs.append(scaled_dot_product_attention(query, key, value, seen, scale=0.2, enable_gqa=True).transpose(0, 1))
        scores = (0.2 * query @ key.repeat_interleave(3, 0).mT).masked_fill(~seen, -torch.inf)
        logarithms.append(scores.logsumexp(-1, keepdim=True).transpose(0, 1))

    table = torch.randperm(3 * len(lengths)).view(-1, 3).int() if cache else None
    of_queries, of_keys = (torch.tensor(list(map(len, each))) for each in (queries, keys))

    def cached(sequences, columns):
        parts = [tokens[..., columns] for tokens in sequences]
        return in_pages(parts, table, cache) if cache else torch.cat(parts)

    query, plain, rope = torch.cat(queries), slice(32), slice(32, None)
    arguments = {"query": query[..., plain], "key": [cached(keys, plain)], "value": [cached(values, plain)]}
    if has_rope:
        arguments |= {"queryRopeOptional": query[..., rope], "keyRopeOptional": cached(keys, rope)}
    arguments |= {"actualSeqLengthsOptional": of_queries.cumsum(0).tolist(), "blockTableOptional": table}
    arguments |= {"actualSeqLengthsKvOptional": (of_keys if cache else of_keys.cumsum(0)).tolist(), "blockSize": 16}
    arguments |= {"attenMaskOptional": TRIANGLE if mode else None, "sparseMode": mode, "preTokens": 7, "nextTokens": 0}
    found = golden(V3, numHeads=6, numKeyValueHeads=2, scaleValue=0.2, inputLayout="TND", **arguments)
    torch.testing.assert_close(found, (torch.cat(outs), torch.cat(logarithms)))


ROWS, HEADS, SHARED_HEADS, WIDTH = 32, 4, 2, 64


def as_a_kernel(query, key, value, dy, out, dtype, mistake):
    """Causal attention from the bottom right, and its gradients, with a kernel's roundings."""
    keys = key.shape[2]
    seen = torch.ones(ROWS, keys, dtype=torch.bool).tril(keys - ROWS + {"one more": 1, "one fewer": -1}.get(mistake, 0))
    if mistake == "dropped block":
        seen[:, 128:144] = False
    owners = torch.arange(HEADS) % SHARED_HEADS if mistake == "wrong group" else torch.arange(HEADS) // SHARED_HEADS
    key, value = key[:, owners], value[:, owners]
    scores = (query @ key.mT * WIDTH**-0.5).masked_fill(~seen, -torch.inf)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    if dy is None:
        return {"attentionOutOut": powers.to(dtype).float() @ value / powers.sum(-1, keepdim=True)}
    weights = powers / powers.sum(-1, keepdim=True)
    slopes = (weights * (dy @ value.mT - (dy * out).sum(-1, keepdim=True))).to(dtype).float() * WIDTH**-0.5
    dk, dv = (
        torch.zeros(1, SHARED_HEADS, keys, WIDTH).index_add(1, owners, by_head)
        for by_head in (slopes.mT @ query, weights.to(dtype).float().mT @ dy)
    )
    return {"dqOut": slopes @ key, "dkOut": dk, "dvOut": dv}


def long_call(name, dtype, keys):
    def tensor(heads, tokens, width=WIDTH, own=dtype):
        return {"dtype": own, "shape": [1, heads, tokens, width]}

    args = {"query": tensor(HEADS, ROWS), "value": tensor(SHARED_HEADS, keys)}
    args |= {"key" if name == FORWARD else "keyIn": tensor(SHARED_HEADS, keys)}
    if name == BACKWARD:
        args |= dict.fromkeys(["dy", "attentionInOptional"], tensor(HEADS, ROWS))
        args |= dict.fromkeys(["softmaxMaxOptional", "softmaxSumOptional"], tensor(HEADS, ROWS, 8, "float32"))
    args |= {"attenMaskOptional": {"dtype": "bool", "shape": [2048, 2048]}, "scaleValue": WIDTH**-0.5, "keepProb": 1}
    args |= {"preTokens": FAR, "nextTokens": 0, "headNum": HEADS, "inputLayout": "BNSD"}
    return args | {"innerPrecise": 0, "sparseMode": 3}


@pytest.mark.parametrize(("dtype", "keys"), [("float16", 256), ("bfloat16", 256), ("bfloat16", 8192)])
@pytest.mark.parametrize("name", [FORWARD, BACKWARD])
def test_a_kernels_rounding_passes_and_each_mistake_fails_in_each_output(name, dtype, keys):
    """The statistics are left out, so that the 16-bit results alone must show it. The block is of only 16 keys."""
    op, arena, native = find_operator(name), Arena(), getattr(torch, dtype)
    staged = Staged(arena, op, read_call(op, long_call(name, dtype, keys), ""), "")
    golden = ContractGolden(staged, Target(), Policy())
    pieces = {slot[0]: replace(piece, alternatives=tuple) for slot, piece in golden.pieces()}
    inputs = {slot[0]: from_bits(bits.copy(), staged.tensors[slot].dtype) for slot, bits in staged.inputs.items()}
    order = ("query", "key" if name == FORWARD else "keyIn", "value", "dy", "attentionInOptional")
    operands = [inputs[each].float() if each in inputs else None for each in order]

    def wrong_outputs(mistake):
        for output, values in as_a_kernel(*operands, native, mistake).items():
            own = dtype_named(dtype)
            comparison = Comparison(own, values.numel(), golden.tolerances[output, None], Totals())
            comparison.add(to_bits(values.to(native), own), pieces[output])
            yield comparison.bad is not None

    assert not any(wrong_outputs(None))
    mistakes = ["dropped block", "one more", "one fewer", "wrong group"]
    assert [mistake for mistake in mistakes if not all(wrong_outputs(mistake))] == []
    arena.close()


def written(name, case_id):
    cases = json.loads((SHIPPED / f"{name}.json").read_text())["cases"]
    return next(case for case in cases if case["id"] == case_id)


def test_the_refusals_that_upgrades_brought_block_an_upgrade(opconform, case_file):
    cases = [written(V4, name) for name in ("padded-query", "slices-of-one-projection", "sinks")]
    path = case_file(V4, cases)
    before = opconform("run", path, "--sim-cann=9.0", "--sim-fault=attention-takes-padding", out="before")
    after = opconform("run", path, "--sim-cann=9.1", out="after")
    assert (before.code, after.code) == (0, 0), before.output + after.output
    diff = opconform("diff", "before", "after")
    assert diff.code == 1, diff.output
    assert "2 status_changed, 1 identical" in diff.output
    assert (after.results["cases/sinks"]["status"], before.results["cases/padded-query"]["status"]) == (0, 0)


def test_dropout_and_a_quantised_cache_are_unjudged(run_cases, case_file):
    dropout = written(FORWARD, "known-answer")["args"]
    dropout |= {"keepProb": 0.5, "dropMaskOptional": {"dtype": "uint8", "shape": [16]}}
    quantised = written(V3, "known-answer")["args"]
    quantised |= {name: [{"dtype": "int8", "shape": [1, 1, 3, 16]}] for name in ("key", "value")}
    quantised |= {f"{name}AntiquantScaleOptional": {"dtype": "float16", "shape": [1, 16]} for name in ("key", "value")}
    for name, args in ((FORWARD, dropout), (V3, quantised)):
        result = run_cases(case_file(name, [{"id": "other-mode", "args": args}]))["other-mode"]
        assert result.verdict == "unjudged", result.findings


def test_a_compressed_mask_that_is_no_triangle_has_no_right_values(run_cases, case_file):
    args = long_call(FORWARD, "float16", 64) | {
        "attenMaskOptional": {"dtype": "bool", "shape": [2048, 2048], "fill": 0}
    }
    result = run_cases(case_file(FORWARD, [{"id": "no-triangle", "args": args}]))["no-triangle"]
    assert result.verdict == "pass"
    assert basis_of(result) != "values"


def test_a_page_outside_the_cache_is_an_error_of_the_case(run_cases, case_file):
    case = written(V3, "shared-and-spare-pages")
    case["args"]["blockTableOptional"]["values"][1][1] = -1
    result = run_cases(case_file(V3, [case]))["shared-and-spare-pages/float16"]
    assert result.verdict == "error"
    assert "gives sequence 1 the block -1" in result.findings[0].message
