"""Time and memory of `lithoflow predict` on synthetic SEG-Y of F3's size, and of ten times that."""

import argparse
import json
import os
from tempfile import TemporaryDirectory

from timing import measure_command

SHAPES = {"f3": "601,901,255", "ten_times": "1900,2850,255"}


def measure_predictions(size_names):
    """Train a model, and return the time and peak memory of predicting a survey of each size."""
    results = {}
    with TemporaryDirectory() as home_directory:
        os.environ["LITHOFLOW_HOME"] = home_directory
        # Two epochs are enough, because the weights do not affect the prediction time.
        measure_command(
            "run", "seismic/default", "name=facies", "generated=96,128,255", "network.epochs=2"
        )

        for size_name in size_names:
            directory = f"{home_directory}/{size_name}"
            measure_command("seismic", "generate", "-o", directory, "--shape", SHAPES[size_name])
            inputs = [f"{directory}/survey.sgy", f"labels={directory}/labels"]
            results[size_name] = measure_command(
                "predict", "facies", *inputs, "-o", f"{directory}/out"
            )
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SHAPES, default=list(SHAPES))
    print(json.dumps(measure_predictions(parser.parse_args().sizes)))
