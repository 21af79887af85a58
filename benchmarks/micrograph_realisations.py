"""The effect of CCSIM realisations in the training data on 4x super-resolution.

Each network is trained with and without realisations, with the same steps and augmentation. The
metric is the PSNR gain over bicubic interpolation on held-out strips of the training images. The
published network is reduced in size so that it trains on a CPU.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import torch

from lithoflow.micrograph import simulate
from lithoflow.micrograph.data.images import TrainingImage
from micrograph_accuracy import (
    DEEPROCK_SCALE,
    DEEPROCK_TRAIN_NAMES,
    NO_DEGRADATION,
    list_training_images,
    prepare_deeprock_regions,
    score_model,
    train_network,
)

IMAGE_COUNTS = (1, 2, 8)
SEEDS = range(3)
REALISATIONS_PER_IMAGE = 4

COMMON_OVERRIDES = NO_DEGRADATION | {"steps": 100, "epochs": 8}
MINIMAL_AUGMENTATION = {"variants": 2, "generated": 0}
NETWORKS = {  # name: (recipe, overrides)
    "published": ("published", MINIMAL_AUGMENTATION | {"layers": 8, "filters": 16, "batch": 8}),
    "compact": ("default", MINIMAL_AUGMENTATION),
    "default": ("default", {}),
}


def measure_gains_db(case):
    """Return the gains without and with realisations, for ``(network, image_count, seed)``."""
    network_name, image_count, seed = case
    recipe, overrides = NETWORKS[network_name]
    torch.set_num_threads(1)

    names = np.random.default_rng(seed).permutation(DEEPROCK_TRAIN_NAMES)[:image_count]
    regions = prepare_deeprock_regions(names)
    train_images = list_training_images(regions, "train")
    validation_images = list_training_images(regions, "validation")

    realisations = []
    for image, index in product(train_images, range(REALISATIONS_PER_IMAGE)):
        realisation = simulate(image.high_resolution, seed=REALISATIONS_PER_IMAGE * seed + index)
        realisations.append(TrainingImage(realisation.pixels))

    gains_db = []
    for images in train_images, train_images + realisations:
        model = train_network(
            images, validation_images, DEEPROCK_SCALE, recipe, seed, **COMMON_OVERRIDES, **overrides
        )
        gains_db.append(score_model(model, regions)["gain_db"])
    return gains_db


def main():
    """Print one JSON line for each network and image count."""
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(measure_gains_db, product(NETWORKS, IMAGE_COUNTS, SEEDS)))

    gains_by_setting = np.reshape(results, (-1, len(SEEDS), 2))
    settings = product(NETWORKS, IMAGE_COUNTS)
    for (network_name, image_count), gains_db in zip(settings, gains_by_setting, strict=True):
        without_realisations, with_realisations = gains_db.T
        row = {
            "network": network_name,
            "images": image_count,
            "alone_db": without_realisations.mean(),
            "change_db": (with_realisations - without_realisations).round(3).tolist(),
        }
        print(json.dumps(row))


if __name__ == "__main__":
    main()
