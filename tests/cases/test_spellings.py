"""A file means the same however it was saved or spelt."""

import codecs
import json
import re

import pytest


def replacing(old, new):
    return lambda text: text.replace(old, new)


def reversed_keys(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs))))


WAYS = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": replacing("\n", "\r\n"),
    "CR": replacing("\n", "\r"),
    **{code: lambda text, code=code: text.encode(code) for code in ("utf-16", "utf-16-le", "utf-16-be", "gbk")},
    "line comments": replacing("\n", ' // 注释, "quoted"\n'),
    "hash comments": replacing("\n", " # it's\n"),
    "block comments": replacing("\n", " /* a\n] */\n"),
    "trailing commas": lambda text: re.sub(r"(\n *[\]}])", r",\1", text),
    "comma, then comment": lambda text: re.sub(r"(\n *[\]}])", r", // last\1", text),
    "wide spaces": replacing("\n ", "\n\u3000\u00a0"),
    "code fence": lambda text: f"```json\n{text}\n```\n",
    "3.0 for 3": lambda text: re.sub(r"( -?\d+)(,?\n)", r"\1.0\2", text),
    "other key order": reversed_keys,
    **{
        name: replacing('"float16"', f'"{name}"')
        for name in ("fp16", "FLOAT16", "half", "torch.float16", "ACL_FLOAT16", " float16 ")
    },
    "no aclnn": replacing(': "aclnn', ': "'),
    "lower case": lambda text: re.sub(r': "aclnn\w+', lambda found: found[0].lower(), text),
    "upper case": lambda text: re.sub(r': "aclnn\w+', lambda found: found[0].upper(), text),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("sample", ["ours", "lists", "atk"])
def test_the_same_cases_result(samples, load, meaning, sample, way):
    text = json.dumps(samples(sample), indent=1, ensure_ascii=False)
    assert WAYS[way](text) != text
    expected = meaning(load(text))
    assert expected and meaning(load(WAYS[way](text))) == expected
    assert meaning(load(WAYS[way](text), named=False)) == expected


def test_ids_keep_chinese_and_spaces(samples, load):
    names = [case.name for case in load(samples("ours"))]
    assert names == [*(f"填充 edges/{dtype}/{n}" for dtype in ("float16", "int8") for n in (3, 40)), "7", "null"]


def test_a_further_call_may_be_of_another_operator(samples, load):
    document = samples("ours")
    fill = {"selfRef": {"dtype": "int8", "shape": [2]}, "value": 1}
    document["cases"][1]["then"] = [{"op": "InplaceFillScalar", "args": fill}, {"args": {"pad": [2, 2]}}]
    steps = next(case for case in load(document) if case.name == "7").steps(None)
    assert [step.op.name for step in steps] == ["aclnnConstantPadNd", "aclnnInplaceFillScalar", "aclnnConstantPadNd"]
    assert (steps[2].call.pad, steps[2].call.out.shape) == ([2, 2], (1, 7))


def test_keywords_and_shares_may_be_typed_loosely(samples, load):
    def names(supported, share):
        document = samples("lists") | {"derive": share}
        document["cases"][0]["matrix"]["dtype"] = supported
        document["cases"][0]["args"]["x"][0]["dtype"] = "$dtype"
        return [case.name for case in load(document)]

    assert names(" Ｓupported", "0") == names("supported", 0)


def test_words_may_be_typed_in_full_width_letters(samples, load, meaning):
    text = json.dumps(samples("ours"))
    typed = text.replace("smoke", "ｓｍｏｋｅ").replace("tiny", " Tiny").replace('"int8"', '"ｉｎｔ８"')
    assert meaning(load(typed)) == meaning(load(text))
