import csv

import pytest

from opconform.cases.discovery import SHIPPED
from opconform.reports.families import UNCLASSIFIED, family_of


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("normalisation", "aclnnAddRmsNorm add_rms_norm MyFusedRMSNormV2 aclnnlayernorm aclnnLogSoftmax"),
        ("binary", "aclnnInplaceAdds aclnnAddCustom torch.add aclnnFloorDivides aclnnBitwiseAndTensor"),
        ("matrix product", "aclnnMm aclnnMatmul aclnnTransposeBatchMatMul"),
        ("reduction", "aclnnMax aclnnArgMax aclnnLinalgVectorNorm"),
        ("clamp", "aclnnClampMax aclnnInplaceClampMinTensor"),
        ("comparison", "aclnnGeScalar aclnnLeTensor"),
        ("activation", "aclnnGelu aclnnLeakyRelu"),
        ("backward", "aclnnGeluBackward aclnnFlashAttentionScoreGrad"),
        ("attention", "aclnnScatterPaKvCache aclnnKvQuantSparseFlashAttention"),
        (UNCLASSIFIED, "aclnnLaunchpad aclnnCatalogue 算子 aclnn"),
    ],
)
def test_whole_words_of_the_name_tell_the_family(family, names):
    assert {family_of(name) for name in names.split()} == {family}


def test_each_shipped_operator_has_a_family_and_shares_it_with_its_twin():
    names = [file.stem for file in SHIPPED.glob("aclnn*.json")]
    assert [name for name in names if family_of(name) == UNCLASSIFIED] == []
    assert [name for name in names if family_of(name) != family_of(name.replace("Inplace", ""))] == []


def test_the_operators_that_models_call_all_have_a_family_of_readable_size(outside_files):
    with outside_files("reference/demand.csv")[0].open(encoding="utf-8") as file:
        families = [family_of(row["operator"]) for row in csv.DictReader(file)]
    assert UNCLASSIFIED not in families
    assert max(map(families.count, families)) <= 25
