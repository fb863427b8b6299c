"""Faults of the operators that follow indices, of kinds that ops-nn has mended, and the orders that are as right."""

from __future__ import annotations

import numpy as np

from ..call import Call
from ..dtypes import FLOAT16, Array
from ..kernels.scatter import Places
from . import mechanisms as m
from .model import Effect, Fault

GATHER, INDEX, INDEX_PUT = ("aclnnGather",), ("aclnnIndex",), ("aclnnIndexPutImpl",)
SCATTER, SCATTER_ADD, INDEX_ADD = ("aclnnScatter",), ("aclnnScatterAdd",), ("aclnnIndexAdd",)
EMBEDDING_GRAD, INDEX_COPY = ("aclnnEmbeddingDenseBackward",), ("aclnnInplaceIndexCopy",)


def _without_atomics(_call: Call, function: np.ufunc, result: Array, places: Array, terms: Array) -> None:
    result[places] = function(result[places], terms)


def _without_the_last_share(call: Call, function: np.ufunc, result: Array, places: Array, terms: Array) -> None:
    width = call.args["grad"].shape[-1]
    done = len(places) - len(places) // width % call.chip.cores * width
    function.at(result, places[:done], terms[:done])


def _mixing_writers(_call: Call, result: Array, places: Places, values: Array) -> None:
    numbers = np.arange(result.size).reshape(result.shape)[places]
    result[places] = 0
    np.add.at(result.reshape(-1), numbers, values)


def _first_writer_wins(_call: Call, result: Array, places: Places, values: Array) -> None:
    numbers = np.asarray(np.arange(result.size).reshape(result.shape)[places])
    result.reshape(-1)[numbers.flatten()[::-1]] = np.broadcast_to(values, numbers.shape).flatten()[::-1]


def _atomically_in_any_order(call: Call, function: np.ufunc, result: Array, places: Array, terms: Array) -> None:
    order = np.random.default_rng(call.launches).permutation(len(places))
    stored = result.astype(np.float16) if call.tensors[0].dtype is FLOAT16 else result
    function.at(stored, places[order], terms[order].astype(stored.dtype))
    result[:] = stored


# fmt: off
FAULTS = [
    Fault("index-negative-unwrapped", "F13", INDEX + INDEX_PUT,
          "A negative index names the first element, instead of counting from the end.",
          lambda _: True, m.step("wrap", lambda values, _length: values.clip(min=0)), "other"),
    Fault("gather-index-in-16-bits", "F12", GATHER,
          "Only the low 15 bits of an index are used.",
          lambda f: max(f["self"].shape) > 1 << 15, m.step("indices", lambda values: values & 0x7FFF), "other"),
    Fault("scatter-add-lost-update", "F11", SCATTER_ADD + INDEX_ADD,
          "Of the terms for one place, only the last is added.",
          lambda _: True, m.step("combine", _without_atomics), "other"),
    Fault("scatter-writers-mixed", "F14", SCATTER,
          "A place that is to be replaced twice gets the sum of both values.",
          lambda f: f.dtype.kind == "f", m.step("write", _mixing_writers), "other"),
    Fault("embedding-grad-last-rows", "F09", EMBEDDING_GRAD,
          "The rows that are left over when each core has an equal share are not added.",
          lambda f: f["indices"].size > f.chip.cores, m.step("combine", _without_the_last_share), "other"),
    Fault("scatter-any-order", None, SCATTER + SCATTER_ADD + INDEX_ADD + INDEX_PUT + INDEX_COPY + EMBEDDING_GRAD,
          "The first writer of a place wins. Terms come in a changing order, and float16 is rounded after each.",
          lambda _: True, Effect(steps={"write": _first_writer_wins, "combine": _atomically_in_any_order}), legal=True),
]
# fmt: on
