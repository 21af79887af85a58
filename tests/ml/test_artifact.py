import numpy as np

from lithoflow.ml.artifact import Artifact


def test_digest_depends_on_values_and_not_on_load_order(tmp_path):
    arrays = {f"w{index}": np.array([index]) for index in range(20)}
    artifact = Artifact("seismic", {"a": 1}, arrays)
    artifact.save(tmp_path)
    loaded_digests = {Artifact.load(tmp_path).compute_digest() for _ in range(3)}
    assert loaded_digests == {artifact.compute_digest()}
    modified = Artifact("seismic", {"a": 1}, arrays | {"w0": np.array([7])})
    assert modified.compute_digest() != artifact.compute_digest()
