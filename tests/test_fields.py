import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from lithoflow.errors import InputError
from lithoflow.fields import load_predictor
from lithoflow.ml.artifact import Artifact


def test_format_1_model_loads_and_predicts(tmp_path):
    """These names and meanings are released. Changing one needs a migration."""
    settings = {
        "model": {"kind": "knn", "channels": [0], "neighbours": 1, "weights": "uniform"},
        "steps": 2,
        "training": {
            "label": "simulated_along_axis",
            "sides": "wall",
            "shape": [4, 4, 4],
            "low": [0, 0, 0],
            "high": [1, 1, 1],
            "half_width_log10": 1.0,
        },
    }
    header = {"format_version": 1, "field": "porous", "settings": settings}
    (tmp_path / "model.json").write_text(json.dumps(header))
    arrays = {
        "scaling.channels": np.array([0]),
        "scaling.mean": np.array([0.5, -1.0]),
        "scaling.spread": np.array([0.5, 2.0]),
        "x": np.array([[0.0, 0.0], [1.0, 1.0]]),
        "y": np.array([0.0, 1.0]),
    }
    safetensors.numpy.save_file(arrays, tmp_path / "arrays.safetensors")

    prediction = load_predictor(tmp_path).predict(np.ones((4, 4, 4), bool), {})
    assert prediction["k_voxel2"] == 10
    assert prediction["interval_voxel2"] == [1, 100]
    assert prediction["in_training_range"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format 2.*Upgrade"),
        ({"field": "os.path"}, "unknown field"),
        ({"field": "errors"}, "unknown field"),
    ],
)
def test_unsupported_model_is_rejected(tmp_path, change, message):
    Artifact("porous", {}, {}).save(tmp_path)
    header = tmp_path / "model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_predictor(tmp_path)


def test_field_specs_import_no_heavy_library():
    code = (
        "import sys; from lithoflow.fields import list_field_specs\n"
        "print([spec.name for spec in list_field_specs()])\n"
        "print(sorted({'torch', 'numba', 'pandas', 'matplotlib', 'ray'} & sys.modules.keys()))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.splitlines() == [
        "['porous', 'micrograph', 'seismic', 'strata', 'fracture']",
        "[]",
    ]
