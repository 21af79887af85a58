"""Cross-validated accuracy of the tagger and the published models on four public sites.

Run it with ``accuracy.py strata``.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.strata import clean, read_site
from lithoflow.strata.models.registry import CLASSIFIERS
from lithoflow.strata.training.config import StrataTrainingConfig
from lithoflow.strata.training.model_selection import ModelSelection
from lithoflow.strata.training.pipeline import build_datasets, cross_validate_candidates
from lithoflow_jobs.recipes import load_recipe
from rocks import get_public_file

SITES = {  # the kind of hole, and the file
    "kowloon_cpt": ("soundings", "cpt/kowloon_bay.parquet"),
    "borssele_cpt": ("soundings", "cpt/borssele.parquet"),
    "portadown": ("samples", "boreholes/portadown.csv"),
    "kowloon_boreholes": ("samples", "boreholes/kowloon_bay.csv"),
}
SEEDS = 0, 1, 2


def measure():
    """Return the tagger's mean metrics over ``SEEDS``, and the published models', for each site."""
    tagger_futures = {}
    published_futures = {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
        for site_name in SITES:
            tagger_futures[site_name] = [
                pool.submit(cross_validate_site, site_name, {"seed": seed}) for seed in SEEDS
            ]
        for site_name, (hole_kind, _) in SITES.items():
            published_futures[site_name] = {
                kind: pool.submit(cross_validate_site, site_name, settings)
                for kind, settings in build_published_settings(hole_kind).items()
            }

    results = {}
    for site_name in SITES:
        seed_metrics = pd.DataFrame([future.result() for future in tagger_futures[site_name]])
        published = {kind: future.result() for kind, future in published_futures[site_name].items()}
        results[site_name] = seed_metrics.mean().to_dict() | {
            "accuracy_by_seed": seed_metrics["accuracy"].tolist(),
            "published": published,
        }
    return results


def build_published_settings(hole_kind):
    """Split the search of ``strata/published`` into the training settings of each model kind.

    The networks get one seed and 150 epochs, because each takes many minutes.
    """
    recipe = load_recipe("strata/published", ["data=-", "soundings.epochs=150"])
    section = recipe.model_dump()[hole_kind]
    settings_by_kind = {}
    for kind in section["kind"]:
        valid_keys = CLASSIFIERS[hole_kind][kind].model_fields
        grid = {key: value for key, value in section.items() if key in valid_keys}
        settings_by_kind[kind] = {"thinnest_m": 0, hole_kind: grid | {"kind": kind}}
    return settings_by_kind


def cross_validate_site(site_name, settings):
    """Return the out-of-fold metrics on one thread, using the rows that the baselines use."""
    hole_kind, file_name = SITES[site_name]
    source = get_public_file(file_name)
    if hole_kind == "soundings":
        source = pd.read_parquet(source).dropna(subset=["label", "qc_mpa", "fs_kpa"])

    torch.set_num_threads(1)
    with threadpool_limits(1):
        config = StrataTrainingConfig.parse(settings)
        selection = ModelSelection.from_site(clean(read_site(source)), config)
        executor = LocalExecutor()
        _, datasets = build_datasets(selection, executor)
        metrics = cross_validate_candidates(selection, datasets, executor)[hole_kind].scores.metrics
    print(site_name, settings, metrics, file=sys.stderr, flush=True)
    return metrics
