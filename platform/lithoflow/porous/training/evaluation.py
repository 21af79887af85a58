"""Scores of permeability models and of two physical baselines."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.ml.evaluation.leakage import FingerprintExtractors, describe_training_overlap
from lithoflow.ml.evaluation.regression import compute_r2, compute_rmse
from lithoflow.ml.executor import Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult, ReferencedModel
from lithoflow.ml.selection.splits import SPLIT_NAMES
from lithoflow.porous.data.units import millidarcy
from lithoflow.porous.inference.predictor import PorousPredictor
from lithoflow.porous.inference.training_domain import INTERVAL_COVERAGE, TrainingDomain
from lithoflow.porous.models.kozeny_carman import fit_kozeny_carman
from lithoflow.porous.models.permeability import ModelOutputs
from lithoflow.porous.processing.sample_features import SampleRow
from lithoflow.porous.training.dataset import (
    LabelledSamples,
    apply_model,
    build_labelled_dataset,
    check_flowing_groups,
)
from lithoflow.porous.training.model_settings import check_model_inputs
from lithoflow.porous.training.sources import SampleManifest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lithoflow.io.report import Section

_MIN_CALIBRATION_GROUPS = 5
_LABEL_DESCRIPTIONS = {
    "simulated_along_axis": "simulated along one axis",
    "measured_along_axis": "measured along one axis",
    "mean_of_axes": "given as the mean over three axes",
}


@dataclass(frozen=True)
class ModelComparison:
    """The outputs of several models on one data set.

    Attributes:
        samples: The data set.
        outputs: The outputs for all samples, by model name.
        selected_name: The model that is registered or evaluated.
        domain: The training domain of that model.
    """

    samples: LabelledSamples
    outputs: Mapping[str, ModelOutputs]
    selected_name: str
    domain: TrainingDomain


@dataclass(frozen=True)
class _ScoringSplit:
    """Which samples are scored, and under which metric names.

    Attributes:
        names: The split name of each sample.
        masks: The samples of each set of metrics, by the prefix of the metric names.
        test_prefix: The key of ``masks`` for the test samples.
        baseline_mask: The samples on which the Kozeny-Carman constant is fitted.
        sample_counts: The number of samples in each split, to be logged.
    """

    names: NDArray[np.str_]
    masks: Mapping[str, BoolArray]
    test_prefix: str
    baseline_mask: BoolArray
    sample_counts: Mapping[str, int]


def check_evaluation_inputs(
    model: ReferencedModel[PorousPredictor], source: SampleManifest
) -> None:
    """Raise an InputError if the model cannot read the samples."""
    regressor = model.predictor.model.regressor
    check_model_inputs(regressor.settings["kind"], regressor.settings, source, is_batched=False)


def evaluate_model(
    model: ReferencedModel[PorousPredictor],
    source: SampleManifest,
    executor: Executor,
    recorder: RunRecorder,
) -> EvaluationResult:
    """Label the samples of ``source``, and score a trained model on all of them.

    Raises:
        InputError: If the model cannot read the samples, or none of them flows.
    """
    check_evaluation_inputs(model, source)
    samples = build_labelled_dataset(source, executor, recorder)
    check_flowing_groups(samples, 1)
    domain = model.predictor.domain
    name = model.predictor.model.kind_name
    outputs = apply_model(samples, model.predictor.model, executor, domain)

    all_samples = np.ones(len(samples.rows), bool)
    notes = [_describe_samples(samples)]
    if overlap := _describe_overlap(samples, all_samples, model.uri, recorder):
        notes.append(overlap)
    if (domain.label, domain.sides) != (source.label_type, source.labelling.sides):
        notes.append(
            f"The model was trained on k {_LABEL_DESCRIPTIONS[domain.label]}, with "
            f"{domain.sides} sides."
        )
    notes.append("The Kozeny-Carman constant is fitted on the evaluated samples.")

    split = _ScoringSplit(
        names=np.full(len(all_samples), "test"),
        masks={"": all_samples},
        test_prefix="",
        baseline_mask=all_samples,
        sample_counts={},
    )
    comparison = ModelComparison(samples, {name: outputs}, name, domain)
    return _score_models(comparison, split, notes, recorder)


def score_training(
    comparison: ModelComparison,
    split_names: NDArray[np.str_],
    recorder: RunRecorder,
    parent: ReferencedModel[PorousPredictor] | None,
) -> EvaluationResult:
    """Score the models of a training run on its validation and test splits."""
    samples = comparison.samples
    masks = {name: split_names == name for name in SPLIT_NAMES}
    counts = {name: int(mask.sum()) for name, mask in masks.items()}
    notes = [
        f"{_describe_samples(samples)} Split by {samples.manifest.group_type}: "
        f"{counts['train']} train, {counts['validation']} validation and {counts['test']} test."
    ]
    if parent is None:
        notes.append(f"{comparison.selected_name} had the lowest validation RMSE.")
    else:
        notes.append(
            f"{comparison.selected_name} was fine-tuned from {parent.uri}, which is scored as init."
        )
        if overlap := _describe_overlap(samples, masks["test"], parent.uri, recorder):
            notes.append(overlap)

    group_count = len(set(samples.get_column("group")[masks["validation"]]))
    if group_count < _MIN_CALIBRATION_GROUPS:
        notes.append(
            f"The interval was calibrated on {group_count} of the groups, so its width is "
            f"uncertain; use at least {_MIN_CALIBRATION_GROUPS} (more data, or a larger "
            "split.validation)."
        )

    split = _ScoringSplit(
        names=split_names,
        masks={"validation_": masks["validation"], "test_": masks["test"]},
        test_prefix="test_",
        baseline_mask=masks["train"],
        sample_counts=counts,
    )
    return _score_models(comparison, split, notes, recorder)


def _score_models(
    comparison: ModelComparison, split: _ScoringSplit, notes: list[str], recorder: RunRecorder
) -> EvaluationResult:
    """Compute the metrics of each model and baseline, and record the predictions and their plot."""
    samples = comparison.samples
    log10_k = samples.log10_k
    test_mask = split.masks[split.test_prefix]
    predictions = {name: outputs.log10_k for name, outputs in comparison.outputs.items()}
    predictions |= _predict_baselines(samples, split.baseline_mask)
    scores = {
        name: _compute_scores(log10_k, values, split.masks) for name, values in predictions.items()
    }

    table = _build_prediction_table(comparison, split.names)
    coverage, in_range_fraction = table.loc[test_mask, ["in_interval", "in_training_range"]].mean()
    metrics = dict(scores[comparison.selected_name])
    metrics[f"{split.test_prefix}coverage"] = coverage
    metrics[f"{split.test_prefix}in_training_range"] = in_range_fraction
    for name, model_scores in scores.items():
        metrics |= {f"{name}_{key}": value for key, value in model_scores.items()}
    for name, count in {**samples.status_counts, **split.sample_counts}.items():
        metrics[f"{name}_samples"] = count

    plotted_predictions = {
        name: predictions[name][test_mask]
        for name in (comparison.selected_name, "kozeny_carman")
        if name in predictions
    }
    draw_figure = cache(partial(_plot_predictions, log10_k[test_mask], plotted_predictions))
    recorder.attach_file("predictions.json", table.to_json(orient="records", double_precision=15))
    recorder.attach_figure("predicted_against_true.png", draw_figure)

    score_rows = [{"model": name, **model_scores} for name, model_scores in scores.items()]
    summary = (
        f"Scores are on log10 k. The {INTERVAL_COVERAGE:.0%} interval covers {coverage:.0%} of the "
        f"test samples, and {in_range_fraction:.0%} of them are in the training range."
    )

    def build_sections() -> list[Section]:
        from lithoflow.io.report import Section

        return [
            Section("Data", " ".join(notes)),
            Section("Scores", summary, score_rows),
            Section("Test samples", figure=draw_figure()),
        ]

    return EvaluationResult(metrics, score_rows, [*notes, summary], build_sections)


def _compute_scores(
    log10_k: Float64Array, predictions: Float64Array, masks: Mapping[str, BoolArray]
) -> dict[str, float]:
    scores = {}
    for prefix, mask in masks.items():
        scores[f"{prefix}r2"] = compute_r2(log10_k[mask], predictions[mask])
        scores[f"{prefix}rmse"] = compute_rmse(log10_k[mask], predictions[mask])
    return scores


def _predict_baselines(samples: LabelledSamples, fit_mask: BoolArray) -> dict[str, Float64Array]:
    """Return the log10 k of each baseline. Mid-plane maps lack the features that they need."""
    if not samples.manifest.has_volumes:
        return {}
    porosity = samples.get_column("porosity")
    specific_surface = samples.get_column("specific_surface")
    return {
        "network_estimate": np.log10(samples.get_column("estimate_voxel2")),
        "kozeny_carman": fit_kozeny_carman(porosity, specific_surface, samples.log10_k, fit_mask),
    }


def _build_prediction_table(
    comparison: ModelComparison, split_names: NDArray[np.str_]
) -> pd.DataFrame:
    """Build the rows of ``predictions.json``. Its column ``side`` is the name of the split."""
    samples = comparison.samples
    domain = comparison.domain
    outputs = comparison.outputs[comparison.selected_name]
    errors = np.abs(outputs.log10_k - samples.log10_k)

    table = pd.DataFrame(samples.rows)
    table = table.drop(columns=table.filter(regex="_sequence$|^traits$").columns)
    is_in_range = list(map(domain.contains, outputs.input_means, table["shape"], strict=True))
    return table.assign(
        predicted_k_voxel2=10**outputs.log10_k,
        in_interval=errors <= domain.half_width_log10 * outputs.relative_std,
        in_training_range=is_in_range,
        side=split_names,
    )


def _plot_predictions(log10_k: Float64Array, predictions: Mapping[str, Float64Array]) -> Figure:
    # `learn` draws no figure, and so does not import matplotlib.
    from lithoflow.ml.evaluation.plots import plot_predicted_against_true

    return plot_predicted_against_true(log10_k, predictions, "log₁₀ k (voxel²)")


def _describe_overlap(
    samples: LabelledSamples, test_mask: BoolArray, model_uri: str, recorder: RunRecorder
) -> str | None:
    """Warn if a test sample, or the scan that it was cut from, was training data of the model."""
    test_items = []
    for row in compress(samples.rows, test_mask):
        if "scan" in row:
            fingerprint: Hashable = samples.manifest.sources[row["scan"]]["digest"]
        else:
            fingerprint = _get_fingerprint(row)
        name = recorder.format_paths(row["image"]) if "image" in row else f"sample {row['id']}"
        test_items.append((fingerprint, name))

    extractors: FingerprintExtractors = {
        "data.json": _iterate_source_digests,
        "predictions.json": _iterate_training_fingerprints,
    }
    return describe_training_overlap(recorder, model_uri, "samples", test_items, extractors)


def _iterate_source_digests(data_record: Mapping[str, Any]) -> Iterator[Hashable]:
    for source in data_record.get("sources", []):
        if "digest" in source:
            yield source["digest"]


def _iterate_training_fingerprints(prediction_rows: list[SampleRow]) -> Iterator[Hashable]:
    for row in prediction_rows:
        if row["side"] != "test":
            yield _get_fingerprint(row)


def _get_fingerprint(row: SampleRow) -> Hashable:
    """Identify a generated pack by its seed and shape, and any other image by its digest."""
    if "seed" in row:
        return (row["seed"], *row["shape"])
    return row.get("image_digest")


def _describe_samples(samples: LabelledSamples) -> str:
    """State the samples' origin, shape, boundary condition and range of permeability."""
    manifest = samples.manifest
    permeabilities = samples.get_column("k_voxel2")
    unit = "voxel^2"
    if manifest.voxel_size:
        permeabilities = permeabilities * millidarcy(1, manifest.voxel_size)
        unit = "mD"

    match list(manifest.shapes):
        case []:
            shape_text = "mid-planes"
        case [shape]:
            shape_text = "x".join(map(str, shape))
        case _:
            shape_text = "several sizes"

    counts = samples.status_counts
    return (
        f"{manifest.title} ({shape_text}, {manifest.labelling.sides} sides), with k "
        f"{_LABEL_DESCRIPTIONS[manifest.label_type]}: from {_format_rounded(permeabilities.min())} "
        f"to {_format_rounded(permeabilities.max())} {unit}. Excluded: {counts['sealed']} sealed "
        f"and {counts['unconverged']} unconverged."
    )


def _format_rounded(value: float) -> str:
    """Round to three significant digits, and avoid an exponent for large values.

    >>> _format_rounded(123456.0)
    '123,000'
    """
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.9g}"
