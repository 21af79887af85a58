"""Reading tables of stage start times."""

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.fracture.data.stages import read_stage_times


def test_read_stage_times_accepts_numerals_and_names(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Stage;Start (s)\nStage II;12,5\ncrack growth;30\n")
    assert read_stage_times(path) == [12.5, 30, np.inf]


def test_read_stage_times_rejects_decreasing_times(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("stage,start_s\n2,30\n3,10\n")
    with pytest.raises(InputError, match="before an earlier"):
        read_stage_times(path)
