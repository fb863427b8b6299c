import json

import pytest

from opconform.executors.contract.prototype import parse_prototype
from opconform.runner.device.install import Install
from opconform.runner.node.headers import HeaderError, installed_prototype, parse_header

TAIL = "uint64_t *workspaceSize, aclOpExecutor **executor"
AWKWARD = f"""
#define OLD(x) aclnnMacroGetWorkspaceSize(x, \\
    {TAIL})
/* 计算: don't call aclnnInCommentGetWorkspaceSize(int a, {TAIL}); // or "this" */
__attribute__((deprecated("see http://docs, " "aclnnInTextGetWorkspaceSize(int a, {TAIL})")))
ACLNN_API aclnnStatus
aclnnFirstGetWorkspaceSize (const aclTensor *self,  // the input (any shape), or NULL
    const int64_t dim, char* mode, aclTensor*
    out, uint64_t* workspace_size, aclOpExecutor** opExecutor);
aclnnStatus aclnnFirst(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream);
__attribute__ ((visibility("default"))) aclnnStatus aclStftGetWorkspaceSize(aclTensor* const x, size_t, {TAIL});
aclnnStatus aclnnOddGetWorkspaceSize(const HcclComm comm, {TAIL});
""".replace("\n", "\r\n")


def test_an_awkward_header_gives_only_its_declarations():
    found = parse_header(AWKWARD)
    assert list(map(str, found.values())) == [
        "aclnnFirst(aclTensor* self, int64_t dim, char* mode, aclTensor* out)",
        "aclStft(aclTensor* x, uint64_t argument1)",
    ]
    assert [p.const for prototype in found.values() for p in prototype.parameters] == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("release", ["8.1.RC1", "v8.5.0", "v9.0.0", "v9.1.0"])
def test_every_published_prototype_is_read_back(release, outside_files):
    (path,) = outside_files(f"prototypes/prototypes-{release}.json")
    listed = {op: [f"{p['c_type']} {p['name']}" for p in own] for op, own in json.loads(path.read_text()).items()}
    found = parse_header(
        "".join(f"aclnnStatus {op}GetWorkspaceSize({', '.join(own)});\n" for op, own in listed.items())
    )
    read = {op: [f"{'const ' * p.const}{p}" for p in prototype.parameters] for op, prototype in found.items()}
    assert read == {op: own[:-2] for op, own in listed.items()}


def test_custom_packages_come_first_and_file_names_do_not_matter(tmp_path):
    for path, op, parameter in (
        ("include/aclnnop/aclnn_foo.h", "Foo", "float a"),
        ("include/aclnnop/level2/aclnn_unrelated.h", "Bar", "bool b"),
        ("include/aclnnop/aclnn_odd.h", "Odd", "void* c"),
        ("opp/vendors/mine/op_api/include/anything.h", "Foo", "double a"),
    ):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"aclnnStatus aclnn{op}GetWorkspaceSize({parameter}, {TAIL});")
    plain, custom = Install(tmp_path, {}), Install(tmp_path, {"ASCEND_CUSTOM_OPP_PATH": f"{tmp_path}/opp/vendors/mine"})
    assert str(installed_prototype(plain, "aclnnFoo")) == "aclnnFoo(float a)"
    assert str(installed_prototype(custom, "aclnnFoo")) == "aclnnFoo(double a)"
    assert str(installed_prototype(custom, "aclnnBar")) == "aclnnBar(bool b)"
    assert installed_prototype(custom, "aclnnFo") is None
    with pytest.raises(HeaderError, match=r"aclnn_odd.h.*void\* c"):
        installed_prototype(plain, "aclnnOdd")


def test_only_types_decide_whether_prototypes_agree():
    own = parse_prototype("f(const aclTensor* x, int n, float y)")
    assert own.is_called_like(parse_prototype("f(aclTensor* a, const int32_t b, float c)"))
    assert not own.is_called_like(parse_prototype("f(aclTensor* x, int n, double y)"))
    assert not own.is_called_like(parse_prototype("f(aclTensor* x, int n)"))
