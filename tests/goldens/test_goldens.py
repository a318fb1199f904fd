import numpy as np
import pytest

from tests.goldens.cases import CASES
from tests.goldens.refresh import EXPECTED, reference_values, simulated_files
from tests.support import wide


@pytest.mark.parametrize("name", CASES)
def test_golden(name, tmp_path):
    reference = reference_values(CASES[name])
    stored = np.loadtxt(EXPECTED / name / "values.txt", np.float32).reshape(reference.shape)
    # Another host's NumPy may round the last bit of the reference the other way.
    np.testing.assert_allclose(stored, wide(reference), rtol=2e-7)
    for file, text in simulated_files(CASES[name], stored.astype(reference.dtype), tmp_path).items():
        assert text == (EXPECTED / name / file).read_text(), (
            f"{file} changed; if on purpose, run `make goldens`"
        )


def test_a_refresh_cannot_bless_a_wrong_value(tmp_path):
    case = CASES["matmul"]
    with pytest.raises(AssertionError, match="out0 differs"):
        simulated_files(case, -reference_values(case), tmp_path)
