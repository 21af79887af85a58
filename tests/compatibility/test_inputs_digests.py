"""``inputs_digest`` is unchanged for each kind of source. Otherwise no stored run could resume."""

import hashlib
import math

import numpy as np
import pytest

from compatibility.adapters import compute_inputs_digest
from compatibility.snapshots import extract_archive, load_snapshot

CASES = load_snapshot("inputs_digests")


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The input files, with the sizes and modification times that the hashed texts contain."""
    return extract_archive("inputs", tmp_path_factory.mktemp("inputs").resolve())


def compute_expected_digest(hashed_texts, input_directory):
    """Hash each text in turn. ``<SHA256 n>`` stands for the digest of the text at index n."""
    digests = []
    for template in hashed_texts:
        text = template.replace("<IN>", str(input_directory))
        for index, digest in enumerate(digests):
            text = text.replace(f"<SHA256 {index}>", digest)
        digests.append(hashlib.sha256(text.encode()).hexdigest())
    return digests[-1]


def has_libm_rounding():
    """Tell whether NumPy rounds as libm does, which its AVX-512 kernels may not."""
    values = np.linspace(0.1, 4, 1000).tolist()
    same_exp = np.exp(values).tolist() == list(map(math.exp, values))
    return same_exp and np.log(values).tolist() == list(map(math.log, values))


@pytest.mark.parametrize("name", CASES)
def test_inputs_digest(input_directory, name):
    case = CASES[name]
    if case["depends_on_rounding"] and not has_libm_rounding():
        pytest.skip("The hashed pack diameters depend on the rounding of numpy.exp on this CPU.")
    overrides = [text.replace("<IN>", str(input_directory)) for text in case["overrides"]]
    expected = compute_expected_digest(case["hashed_texts"], input_directory)
    assert compute_inputs_digest(case["recipe"], overrides) == expected
