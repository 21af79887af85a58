import os
import signal
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers import COMMAND, run_cli_expecting_error, run_cli_json, wait_until
from lithoflow.errors import InputError
from lithoflow.ml.executor import BatchJob
from lithoflow.progress import ignore_progress
from lithoflow.runtime.compute.executor import RayExecutor
from lithoflow.seismic import open_survey

STORED_BLOCK_PATTERN = "storage/predictions/*/[0-9]*"


def test_predict_command_matches_output_of_training_run(
    seismic_training_result, seismic_example_directory, tmp_path
):
    survey_path = seismic_example_directory / "survey.sgy"
    label_directory = seismic_example_directory / "labels"
    result = run_cli_json(
        "predict", "facies", survey_path, f"labels={label_directory}", "-o", tmp_path / "a.npy"
    )

    classes = np.load(result["classes_path"])
    assert_array_equal(classes, open_survey(seismic_example_directory / "out/classes.sgy").read())
    assert_array_equal(classes[11], np.load(label_directory / "inline_111.npy").T)
    assert result["label_next"] == seismic_training_result["label_next"]

    message = run_cli_expecting_error("predict", "facies", survey_path, "top=none.txt")
    assert "none.txt: no such file" in message


def test_large_batch_job_does_not_recompute_stored_items(cluster, tmp_path, home):
    def compute_square(item, directory):
        with (directory / "calls").open("a") as call_log:
            call_log.write(str(item))
        is_first_attempt = not (directory / "first_calls").exists()
        if item == 3 and is_first_attempt:
            wait_until(lambda: len(list(home.glob(STORED_BLOCK_PATTERN))) == 3, timeout_s=120)
            raise InputError("item 3 failed")
        return {"square": np.array([item**2])}

    job = BatchJob(compute_square, range(4), tmp_path, "squares", is_large=True, memory_bytes=0)
    with pytest.raises(InputError, match="item 3 failed"), RayExecutor(ignore_progress) as executor:
        executor.map_batches(job)
    assert {path.name[0] for path in home.glob(STORED_BLOCK_PATTERN)} == {"0", "1", "2"}

    (tmp_path / "calls").rename(tmp_path / "first_calls")
    with RayExecutor(ignore_progress) as executor:
        assert [arrays["square"][0] for arrays in executor.map_batches(job)] == [0, 1, 4, 9]
    assert (tmp_path / "calls").read_text() == "3"
    assert not list(home.glob("storage/predictions/*"))


@pytest.mark.slow
def test_interrupted_predict_command_resumes_to_same_files(seismic_training_result, home, tmp_path):
    run_cli_json("seismic", "generate", "-o", tmp_path / "large", "--shape", "1100,1100,64")
    arguments = ["predict", "facies", str(tmp_path / "large/survey.sgy"), "-o"]
    resumed_output = tmp_path / "resumed"
    uninterrupted_output = tmp_path / "uninterrupted"

    def has_stored_blocks():
        return any(home.glob(STORED_BLOCK_PATTERN))

    command = [*COMMAND, *arguments, resumed_output]
    with subprocess.Popen(command, start_new_session=True) as process:
        wait_until(lambda: has_stored_blocks() or process.poll() is not None)
        assert process.poll() is None
        os.killpg(process.pid, signal.SIGINT)
    assert not resumed_output.exists()
    assert has_stored_blocks()

    run_cli_json(*arguments, resumed_output)
    run_cli_json(*arguments, uninterrupted_output)
    assert not has_stored_blocks(), "The blocks of the interrupted command were not reused."
    for name in "classes.sgy", "entropy.sgy", "horizons/top_3.txt":
        assert (resumed_output / name).read_bytes() == (uninterrupted_output / name).read_bytes()
