import numpy as np
import pytest

from opconform.cases.coerce import coerce
from opconform.cases.errors import CaseFileError
from opconform.executors.contract.prototype import Parameter
from opconform.golden.dtypes import BFLOAT16


@pytest.mark.parametrize(
    ("c_type", "number", "received"),
    [
        ("float", 0.1, float(np.float32(0.1))),
        ("double", 0.1, 0.1),
        ("bool", 2, True),
        ("int16_t", -32768.0, -32768),
        ("uint64_t", 2**64 - 1, 2**64 - 1),
        ("aclIntArray*", 2**40, 2**40),
        ("aclDataType", 27, BFLOAT16),
    ],
)
def test_what_the_operator_receives(c_type, number, received):
    assert repr(coerce(Parameter("p", c_type), number)) == repr(received)


@pytest.mark.parametrize(
    ("c_type", "number"), [("int", 2**31), ("int16_t", 32768), ("uint8_t", -1), ("int64_t", 1.5), ("aclDataType", 99)]
)
def test_what_does_not_fit_is_refused(c_type, number):
    with pytest.raises(CaseFileError, match=str(number)):
        coerce(Parameter("p", c_type), number)
