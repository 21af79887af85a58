"""Time the commands on a large synthetic site (region), or compare with two libraries (peers)."""

import argparse
import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lithoflow.strata import classify, read_site
from lithoflow.strata.data.site import lookup_layer_values
from rocks import get_public_file
from timing import measure_best_time, measure_command

PUBLISHED_SITE_SIZE = "strata=25", "soundings=3410", "boreholes=2803", "depth_m=90"
GEF_FILE_COUNT = 200


def measure_large_site(directory):
    """Train on all holes, then predict them all from files that contain no layers."""
    os.environ["LITHOFLOW_HOME"] = str(directory)
    site = directory / "site"
    measure_command("strata", "generate", "-o", site, *PUBLISHED_SITE_SIZE, "logged=1")
    soundings_csv = site / "soundings.csv"
    soundings_parquet = directory / "soundings.parquet"
    pd.read_csv(soundings_csv).to_parquet(soundings_parquet)

    layers = directory / "layers.csv"
    other_arguments = site / "holes.csv", site / "samples.csv", "-o", layers
    results = {
        "train": measure_command("run", "strata/default", f"data={site}", "name=region"),
        "layer_from_parquet": measure_command(
            "predict", "region", soundings_parquet, *other_arguments
        ),
        "layer_from_csv": measure_command("predict", "region", soundings_csv, *other_arguments),
        "model": measure_command("strata", "model", layers, "-o", directory / "model"),
    }

    sampled_readings = pd.read_csv(soundings_csv)[::10]
    predicted = lookup_layer_values(sampled_readings, pd.read_csv(layers))
    logged = lookup_layer_values(sampled_readings, pd.read_csv(site / "layers.csv"))
    return results | {"readings_as_logged": np.mean(predicted == logged)}


def compare_with_libraries(directory):
    """Time reading GEF files against pygef, and classifying one sounding against groundhog."""
    import pygef
    from groundhog.siteinvestigation.insitutests.pcpt_correlations import pcpt_normalisations

    content = get_public_file("cpt/formats/cpt4.gef").read_bytes()
    paths = [directory / f"{index}.gef" for index in range(GEF_FILE_COUNT)]
    for path in paths:
        path.write_bytes(re.sub(rb"#TESTID.*", f"#TESTID= {path.stem}".encode(), content))
    site = read_site(get_public_file("cpt/formats/cpt.gef"))
    readings = site.readings[["depth_m", "qc_mpa", "fs_kpa", "u2_kpa"]].dropna().to_numpy()

    def classify_with_groundhog():
        for depth, qc, fs, u2 in readings:
            pcpt_normalisations(qc, fs / 1000, u2 / 1000, 18 * depth, 8 * depth, depth, 0.8)

    seconds = {
        "read": measure_best_time(lambda: read_site(*paths), 3),
        "pygef": measure_best_time(lambda: list(map(pygef.read_cpt, paths)), 3),
        "classify": measure_best_time(lambda: classify(site)),
        "groundhog": measure_best_time(classify_with_groundhog),
    }
    return seconds | {
        "read_speedup": seconds["pygef"] / seconds["read"],
        "classify_speedup": seconds["groundhog"] / seconds["classify"],
    }


BENCHMARKS = {"region": measure_large_site, "peers": compare_with_libraries}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(BENCHMARKS))
    benchmark = BENCHMARKS[parser.parse_args().part]
    with TemporaryDirectory() as temporary_directory:
        print(json.dumps(benchmark(Path(temporary_directory))))
