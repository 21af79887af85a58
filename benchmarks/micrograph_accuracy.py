"""Accuracy and speed of the default super-resolution model on three public data sets.

Run it with ``python benchmarks/accuracy.py micrograph``.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from lithoflow.micrograph import compare, read_micrograph
from lithoflow.micrograph.data.images import ImageReadOptions
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.micrograph.models.published import PublishedNetwork
from lithoflow.micrograph.processing.resampling import cast_grey_levels, downsample_bicubic
from lithoflow.micrograph.training.preparation import (
    ImageRegion,
    PreparationConfig,
    build_image_row,
    split_image_row,
)
from lithoflow.micrograph.training.sources import FileLoader, ImageSource
from lithoflow.micrograph.training.task import build_training_task
from lithoflow.ml.nn.trainer import train_locally
from lithoflow.ml.selection.splits import SPLIT_NAMES
from lithoflow_jobs.recipes import load_recipe
from rocks import get_public_file
from timing import measure_best_time, time_call

DEEPROCK_SCALE = 4
DEEPROCK_TRAIN_NAMES = ["10801", "10802", "10805", "10806", "10808", "10809", "10810", "0001"]
DEEPROCK_TEST_NAMES = ["10803", "10804", "10807", "10811"]
NO_DEGRADATION = {"blur": 0, "noise": 0}  # for inputs that are known to be bicubic downsamples

# Adjacent rows of shale tiles overlap by half, so one row between the splits is unused.
SHALE_SPLIT_BY_ROW = ["train"] * 30 + [None] + ["validation"] * 4 + [None] + ["test"] * 10


def measure():
    """Return the results of all data sets, and the inference times."""
    model, deeprock_metrics = measure_deeprock()
    return {
        "deeprock": deeprock_metrics,
        **measure_inference_speed(model),
        "real_pair": measure_sandstone_pair(),
        "shale": measure_shale(),
    }


def measure_deeprock():
    """Train on eight DeepRock-SR images and test on four. Return the model and its metrics."""
    regions = prepare_deeprock_regions(DEEPROCK_TRAIN_NAMES, splits=("train", "validation"))
    test_regions = [
        ImageRegion(
            name=name,
            split="test",
            high_resolution=read_micrograph(get_deeprock_path(name, "hr")).pixels,
            low_resolution=read_micrograph(get_deeprock_path(name, "x4")).pixels,
            is_measured_pair=False,
        )
        for name in DEEPROCK_TEST_NAMES
    ]
    regions += test_regions

    model, metrics = train_and_score(regions, DEEPROCK_SCALE)
    metrics["each_gain_db"] = {
        region.name: score_model(model, [region])["gain_db"] for region in test_regions
    }
    _, metrics["as_reduced"] = train_and_score(regions, DEEPROCK_SCALE, **NO_DEGRADATION)
    return model, metrics


def measure_sandstone_pair():
    """Align a measured pair of scans, and test on the last 15% of its longest axis."""
    with TemporaryDirectory() as directory:
        for name, volume in np.load(get_public_file("micrographs/sandstone_real_x3.npz")).items():
            np.save(Path(directory, name), volume)
        source = ImageSource(
            "sandstone", FileLoader(f"{directory}/hr.npy"), FileLoader(f"{directory}/lr.npy")
        )
        regions = prepare_regions(source, scale=3)

    _, metrics = train_and_score(regions, scale=3)
    error_ratio = metrics["porosity_error"] / metrics["bicubic"]["porosity_error"]
    return metrics | {"porosity_error_ratio": error_ratio}


def measure_shale():
    """Train and test on SEM tiles that are downsampled by 2, and split by rows."""
    tiles = np.load(get_public_file("micrographs/shale_sem_tiles.npz"))["tiles"]
    regions = [
        ImageRegion(
            name=str(index),
            split=SHALE_SPLIT_BY_ROW[index % len(SHALE_SPLIT_BY_ROW)],
            high_resolution=tile,
            low_resolution=cast_grey_levels(downsample_bicubic(tile, 2), tile.dtype),
            is_measured_pair=False,
        )
        for index, tile in enumerate(tiles)
    ]
    _, metrics = train_and_score(regions, scale=2, epochs=6, **NO_DEGRADATION)
    return metrics


@torch.inference_mode()
def measure_inference_speed(model):
    """Time the model from uint8 to uint8, against one forward pass of the published network."""
    published_network = PublishedNetwork(ndim=2, scale=DEEPROCK_SCALE).eval()
    image = read_micrograph(get_deeprock_path(DEEPROCK_TEST_NAMES[0], "x4")).pixels
    cases = [("", image, 3), ("large_", np.tile(image, (3, 3)), 1)]

    metrics = {}
    for prefix, pixels, published_repeats in cases:
        batch = torch.tensor(pixels[None] / 255).float()
        published_times_s = []
        for memory_format in torch.contiguous_format, torch.channels_last:
            published_network.to(memory_format=memory_format)
            published_times_s.append(
                measure_best_time(partial(published_network, batch), published_repeats)
            )

        predict_s = measure_best_time(partial(model.upscale, pixels), 20)
        metrics[f"{prefix}speedup"] = min(published_times_s) / predict_s
        metrics[f"{prefix}predict_s"] = predict_s
    return metrics


def get_deeprock_path(name, resolution="hr"):
    """Return the path of a DeepRock-SR image. ``resolution`` is ``hr`` or ``x4``."""
    return get_public_file(f"micrographs/deeprock_sr/{resolution}/{name}.png")


def prepare_deeprock_regions(names, splits=SPLIT_NAMES):
    regions = []
    for name in names:
        source = ImageSource(name, FileLoader(str(get_deeprock_path(name))), splits=splits)
        regions += prepare_regions(source, DEEPROCK_SCALE)
    return regions


def prepare_regions(source, scale):
    row = build_image_row(source, PreparationConfig(ImageReadOptions(), scale))
    return split_image_row(source, row)


def list_training_images(regions, split):
    return [region.to_training_image() for region in regions if region.split == split]


def train_network(train_images, validation_images, scale, recipe="default", seed=0, **overrides):
    """Train the network of a built-in recipe in this process, with overridden settings."""
    config = load_recipe(f"micrograph/{recipe}", ["data=-"]).network.model_copy(update=overrides)
    task = build_training_task(train_images, validation_images, scale, config, seed)
    ndim = train_images[0].high_resolution.ndim
    return SuperResolutionModel.from_weights(config, ndim, scale, train_locally(task))


def train_and_score(regions, scale, **overrides):
    """Train the default network, and return it with its test metrics and training time."""
    train_images = list_training_images(regions, "train")
    validation_images = list_training_images(regions, "validation")
    training_s, model = time_call(
        lambda: train_network(train_images, validation_images, scale, **overrides)
    )
    metrics = score_model(model, regions) | {"training_s": training_s}
    print(metrics, flush=True)
    return model, metrics


def score_model(model, regions):
    """Return the mean test metrics of a model, with those of interpolation under ``bicubic``."""
    test_regions = [region for region in regions if region.split == "test"]
    predictions = [model.upscale(region.low_resolution) for region in test_regions]
    baselines = [region.compute_bicubic_baseline(model.scale) for region in test_regions]

    model_metrics = compute_mean_metrics(predictions, test_regions)
    bicubic_metrics = compute_mean_metrics(baselines, test_regions)
    gain_db = model_metrics["psnr_db"] - bicubic_metrics["psnr_db"]
    return {"gain_db": gain_db, **model_metrics, "bicubic": bicubic_metrics}


def compute_mean_metrics(predictions, regions):
    rows = []
    for prediction, region in zip(predictions, regions, strict=True):
        row = compare(prediction, region.high_resolution)
        row["porosity_error"] = abs(row["porosity"] - row["reference_porosity"])
        rows.append(row)
    return {key: np.mean([row[key] for row in rows]) for key in rows[0]}
