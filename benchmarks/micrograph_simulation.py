"""The time of a 1024x1024 realisation, against as many searches with scikit-image."""

import json
from itertools import product

import numpy as np
from skimage.feature import match_template

from lithoflow.micrograph import read_micrograph, simulate
from lithoflow.micrograph.processing.ccsim.statistics import compare_realisation
from micrograph_accuracy import get_deeprock_path
from timing import measure_best_time

OUTPUT_SIZE = 1024
BLOCK_SIZE = 80
OVERLAP = 16
CANDIDATE_COUNT = 8


def simulate_with_match_template(source):
    """Match one overlap for each block, in float32, and paste without a boundary cut."""
    source = source.astype(np.float32)
    position_rows, position_columns = np.subtract(source.shape, BLOCK_SIZE)
    starts = range(0, OUTPUT_SIZE - OVERLAP, BLOCK_SIZE - OVERLAP)
    canvas = np.zeros((starts[-1] + BLOCK_SIZE,) * 2, np.float32)
    rng = np.random.default_rng(0)

    for top, left in product(starts, starts):
        block = canvas[top : top + BLOCK_SIZE, left : left + BLOCK_SIZE]
        template = block[:, :OVERLAP] if left else block[:OVERLAP]
        correlations = match_template(source, template)[:position_rows, :position_columns]
        candidates = np.argpartition(-correlations, CANDIDATE_COUNT, axis=None)[:CANDIDATE_COUNT]
        row, column = np.unravel_index(rng.choice(candidates), correlations.shape)
        block[:] = source[row : row + BLOCK_SIZE, column : column + BLOCK_SIZE]


def main():
    """Print the times and the realisation's metrics as JSON."""
    source = read_micrograph(get_deeprock_path("0001")).pixels
    settings = {"shape": (OUTPUT_SIZE, OUTPUT_SIZE), "block": BLOCK_SIZE, "overlap": OVERLAP}

    seconds = measure_best_time(lambda: simulate(source, **settings))
    baseline_seconds = measure_best_time(lambda: simulate_with_match_template(source), 2)
    timings = {
        "seconds": seconds,
        "peer_seconds": baseline_seconds,
        "speedup": baseline_seconds / seconds,
    }
    print(json.dumps(timings | compare_realisation(simulate(source, **settings), source)))


if __name__ == "__main__":
    main()
