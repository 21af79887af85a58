"""The benchmarked features, and synthetic inputs of three sizes on which nothing was tuned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lithoflow import fracture, micrograph, porous, seismic, strata
from lithoflow.io.tables.writer import write_table

SIZES = {"small": 0.02, "usual": 1, "tenfold": 10}
SEED = 4711


def write_scan(path, size_factor):
    np.save(
        path, porous.generate(SEED, (round(170 * size_factor ** (1 / 3)),) * 3, diameter_voxels=18)
    )


def write_grey_scan(path, size_factor):
    pore = porous.generate(SEED, (round(200 * size_factor ** (1 / 3)),) * 3, diameter_voxels=18)
    np.save(
        path, np.random.default_rng(SEED).integers(140, 200, pore.shape, "u1") - pore * np.uint8(90)
    )


def write_image(path, size_factor):
    micrograph.write_micrograph(
        path, micrograph.generate(SEED, (round(900 * size_factor**0.5),) * 2)
    )


def write_survey(path, size_factor):
    from lithoflow.seismic.synthetic import write_example

    directory = path.with_suffix("")
    write_example(directory, (round(130 * size_factor**0.5),) * 2 + (128,), SEED)
    (directory / "survey.sgy").rename(path)


def generate_site(size_factor):
    return strata.generated_site(
        soundings=round(300 * size_factor), boreholes=0, depth_m=40, seed=SEED
    )


def write_soundings(path, size_factor):
    write_table(path, generate_site(size_factor).tables["soundings"])


def write_layer_table(path, size_factor):
    site = generate_site(size_factor)
    write_table(path, site.truth.merge(site.tables["holes"]))


def write_curve(path, size_factor):
    readings = fracture.generated_test(SEED).curve()
    positions = np.linspace(0, len(readings) - 1, round(50_000 * size_factor))
    resampled_columns = {
        key: np.interp(positions, readings.index, column) for key, column in readings.items()
    }
    write_table(path, pd.DataFrame(resampled_columns))


def write_video(path, size_factor):
    experiment = fracture.generated_test(SEED, seconds=max(100 * size_factor, 20), fps=1)
    experiment.write(path.parent).rename(path)


INPUT_WRITERS = {
    "scan.npy": write_scan,
    "grey.npy": write_grey_scan,
    "image.tif": write_image,
    "survey.sgy": write_survey,
    "soundings.csv": write_soundings,
    "layers.csv": write_layer_table,
    "curve.csv": write_curve,
    "video.mp4": write_video,
}


class Feature(NamedTuple):
    """How to run a feature through each interface.

    Attributes:
        input_name: A key of ``INPUT_WRITERS``.
        run_in_python: Takes the input path and an output path.
        command: Arguments of the CLI, in which ``{}`` is the input and ``{out}`` the output.
        route: The HTTP route, if the server has one.
        on_cluster: Whether the command takes ``--address``.
    """

    input_name: str
    run_in_python: Callable
    command: str
    route: str = ""
    on_cluster: bool = False


def build_prediction_feature(field, input_name, suffix, load_model):
    def predict(path, output_path):
        return load_model(field).predict(
            path, None if suffix == ".json" else f"{output_path}{suffix}"
        )

    route = f"models/{field}/predict"
    if field in ("micrograph", "seismic"):
        route += "?download=true"
    return Feature(input_name, predict, f"predict {field} {{}} -o {{out}}{suffix}", route, True)


def run_ground_model(path, output_path):
    from lithoflow.strata.reporting.ground_model import write_ground_model

    output_path.mkdir()
    site = strata.clean(strata.read(path))
    write_ground_model(output_path, site, strata.Framework.from_site(site), [], [], None)


def run_simulation(path, output_path):
    source = micrograph.read(path)
    pixels = micrograph.simulate(source.pixels).pixels
    micrograph.write_micrograph(f"{output_path}.tif", source._replace(pixels=pixels))


def run_classification(path, output_path):
    site = strata.read(path)
    strata.write_layers(f"{output_path}.csv", site, strata.classify(site))


def build_features(load_model):
    """Return the features by name. ``load_model`` returns the model of a field."""
    return {
        "porous permeability": Feature(
            "scan.npy",
            lambda path, _: porous.permeability(porous.read(path)),
            "porous permeability {}",
            "solver/jobs",
            True,
        ),
        "porous predict": build_prediction_feature("porous", "scan.npy", ".json", load_model),
        "porous features": Feature(
            "scan.npy", lambda path, _: porous.features(porous.read(path)), "porous features {}"
        ),
        "porous segment": Feature(
            "grey.npy",
            lambda path, output_path: np.save(output_path, porous.segment(np.load(path)).pore),
            "porous segment {} -o {out}.npy",
        ),
        "micrograph predict": build_prediction_feature(
            "micrograph", "image.tif", ".tif", load_model
        ),
        "micrograph measure": Feature(
            "image.tif",
            lambda path, _: micrograph.measure(micrograph.read(path)),
            "micrograph measure {}",
        ),
        "micrograph compare": Feature(
            "image.tif",
            lambda path, _: micrograph.compare(*(micrograph.read(path).pixels for _ in range(2))),
            "micrograph compare {0} {0}",
        ),
        "micrograph simulate": Feature(
            "image.tif", run_simulation, "micrograph simulate {} -o {out}.tif", on_cluster=True
        ),
        "seismic predict": build_prediction_feature("seismic", "survey.sgy", "", load_model),
        "seismic info": Feature(
            "survey.sgy", lambda path, _: seismic.open_survey(path).summary(), "seismic info {}"
        ),
        "strata predict": build_prediction_feature("strata", "soundings.csv", ".csv", load_model),
        "strata read": Feature(
            "soundings.csv",
            lambda path, _: strata.clean(strata.read(path)).summarise(),
            "strata read {}",
        ),
        "strata classify": Feature(
            "soundings.csv", run_classification, "strata classify {} -o {out}.csv"
        ),
        "strata model": Feature("layers.csv", run_ground_model, "strata model {} -o {out}"),
        "fracture predict": build_prediction_feature("fracture", "video.mp4", ".csv", load_model),
        "fracture areas": Feature(
            "video.mp4",
            lambda path, output_path: fracture.measure(path).table("50x100mm").to_csv(output_path),
            "fracture areas {} --size 50x100mm -o {out}.csv",
            on_cluster=True,
        ),
        "fracture curve": Feature(
            "curve.csv",
            lambda path, _: fracture.divide(fracture.read_curve(path)),
            "fracture curve {}",
        ),
    }
