"""The training pipeline behind both ``learn`` and the recipes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lithoflow.ml.evaluation.regression import compute_interval_half_width, compute_rmse
from lithoflow.ml.executor import Executor, MetricSpec
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.ml.selection.splits import MIN_GROUPS, check_group_count, split_by_group
from lithoflow.porous.inference.predictor import PorousPredictor
from lithoflow.porous.inference.training_domain import INTERVAL_COVERAGE, TrainingDomain
from lithoflow.porous.models.base import ModelSettings
from lithoflow.porous.models.inputs import build_model_inputs
from lithoflow.porous.models.permeability import ModelOutputs, PermeabilityModel
from lithoflow.porous.models.registry import SIZE_DEPENDENT_TRAIT
from lithoflow.porous.models.regressor import RegressionData, Regressor
from lithoflow.porous.processing.pore_network.estimator import TRAIT_NAMES
from lithoflow.porous.training.config import PorousTrainingConfig
from lithoflow.porous.training.dataset import (
    LabelledSamples,
    apply_model,
    build_labelled_dataset,
    check_duplicate_images,
    check_flowing_groups,
)
from lithoflow.porous.training.evaluation import ModelComparison, score_training
from lithoflow.porous.training.model_settings import (
    build_network_settings,
    check_model_inputs,
    draw_candidates,
)
from lithoflow.porous.training.search import search_hyperparameters
from lithoflow.porous.training.sources import SampleManifest


@dataclass(frozen=True)
class _SplitSamples:
    """The labelled samples, and the name of each one's split."""

    samples: LabelledSamples
    split_names: NDArray[np.str_]

    def build_regression_data(
        self, settings: ModelSettings, step_count: int
    ) -> tuple[RegressionData, RegressionData]:
        """Return a model's training data and validation data."""
        samples = self.samples
        inputs, offsets = build_model_inputs(settings, step_count, samples.rows, samples.load_image)
        data = RegressionData(inputs, samples.log10_k - offsets, samples.get_column("group"))
        return data[self.split_names == "train"], data[self.split_names == "validation"]


def check_training_inputs(
    source: SampleManifest,
    config: PorousTrainingConfig,
    parent: ReferencedModel[PorousPredictor] | None = None,
) -> None:
    """Raise an InputError if the samples cannot be split, or a model cannot be trained on them."""
    check_group_count(len({sample.get_metadata()["group"] for sample in source.samples}))
    settings_by_model = {}
    if parent is None:
        settings_by_model = {name: trials[0] for name, trials in draw_candidates(config).items()}
    settings_by_model |= build_network_settings(config, parent)
    for name, settings in settings_by_model.items():
        check_model_inputs(name, settings, source, is_batched=True)


def train_model(
    source: SampleManifest,
    config: PorousTrainingConfig,
    executor: Executor,
    recorder: RunRecorder,
    parent: ReferencedModel[PorousPredictor] | None = None,
) -> TrainingResult:
    """Label and split the samples, fit the models, and select one by its validation RMSE.

    Args:
        source: The samples to label.
        config: The models, their hyperparameters and the split.
        executor: Runs the labelling, the search and the training.
        recorder: Records the data set and the predictions.
        parent: A network to fine-tune. If given, ``config.models`` is ignored.

    Returns:
        The selected model with its calibrated interval, and the scores of all models.

    Raises:
        InputError: If there are too few groups or too many invalid samples, an image is in two
            groups, or a model cannot read the samples.
    """
    check_training_inputs(source, config, parent)
    samples = build_labelled_dataset(source, executor, recorder)
    check_flowing_groups(samples, MIN_GROUPS)
    check_duplicate_images(samples)
    split_names = split_by_group(samples.get_column("group"), config.split, config.seed)
    data = _SplitSamples(samples, split_names)

    models = _search_models(data, config, executor) if parent is None else {}
    models |= _train_networks(data, config, executor, parent)
    outputs = {name: apply_model(samples, model, executor) for name, model in models.items()}
    best_name = min(models, key=lambda name: _compute_validation_rmse(data, outputs[name]))
    best_model = models[best_name]
    domain = _calibrate_domain(data, best_model, outputs[best_name])

    if parent is not None:
        outputs["init"] = apply_model(
            samples, parent.predictor.model, executor, parent.predictor.domain
        )
    recorder.log_params({"chosen": best_name})
    comparison = ModelComparison(samples, outputs, best_name, domain)
    return TrainingResult(
        predictor=PorousPredictor(best_model, domain),
        kind=best_model.kind_name,
        data_digest=samples.digest,
        evaluation=score_training(comparison, split_names, recorder, parent),
    )


def _search_models(
    data: _SplitSamples, config: PorousTrainingConfig, executor: Executor
) -> dict[str, PermeabilityModel]:
    """Fit the searched models, which all read the slice sequences."""
    candidates = draw_candidates(config)
    if not candidates:
        return {}
    first_settings = next(iter(candidates.values()))[0]
    train, _ = data.build_regression_data(first_settings, config.sequence_steps)
    regressors = search_hyperparameters(candidates, train, config.seed, executor)
    return {
        name: PermeabilityModel(regressor, config.sequence_steps)
        for name, regressor in regressors.items()
    }


def _train_networks(
    data: _SplitSamples,
    config: PorousTrainingConfig,
    executor: Executor,
    parent: ReferencedModel[PorousPredictor] | None,
) -> dict[str, PermeabilityModel]:
    """Train each network, or fine-tune ``parent``, and keep the epoch with the lowest error."""
    from lithoflow.porous.training.task import build_scaled_task

    parent_regressor = None
    step_count = config.lstm.steps or config.sequence_steps
    if parent is not None:
        parent_regressor = parent.predictor.model.regressor
        step_count = config.lstm.steps or parent.predictor.model.step_count

    models = {}
    for name, settings in build_network_settings(config, parent).items():
        train, validation = data.build_regression_data(settings, step_count)
        scaling, task = build_scaled_task(
            settings, train, validation, config.seed, parent_regressor
        )
        weights = executor.train(name, settings, task, _build_rmse_metric(scaling.std[-1]))
        models[name] = PermeabilityModel(Regressor(settings, scaling, weights), step_count)
    return models


def _build_rmse_metric(target_std: float) -> MetricSpec:
    """Log the RMSE of the standardised target in units of log10 k."""
    return MetricSpec("validation_rmse", "validation RMSE", lambda error: error * target_std)


def _compute_validation_rmse(data: _SplitSamples, outputs: ModelOutputs) -> float:
    is_validation = data.split_names == "validation"
    return compute_rmse(data.samples.log10_k[is_validation], outputs.log10_k[is_validation])


def _calibrate_domain(
    data: _SplitSamples, model: PermeabilityModel, outputs: ModelOutputs
) -> TrainingDomain:
    """Take the input ranges from the training split, and the interval from the validation split."""
    samples = data.samples
    train_means = outputs.input_means[data.split_names == "train"]
    lower_bounds = train_means.min(axis=0)
    shape = np.median(samples.get_column("shape"), axis=0).astype(int).tolist()
    if model.kind.input_type == "traits":
        # A larger image distributes its flow over more throats, which makes prediction easier.
        lower_bounds[TRAIT_NAMES.index(SIZE_DEPENDENT_TRAIT)] = 0
        shape = None

    normalised_errors = (samples.log10_k - outputs.log10_k) / outputs.relative_std
    validation_errors = normalised_errors[data.split_names == "validation"]
    return TrainingDomain(
        label=samples.manifest.label_type,
        sides=samples.manifest.labelling.sides,
        shape=shape,
        low=lower_bounds.tolist(),
        high=train_means.max(axis=0).tolist(),
        half_width_log10=compute_interval_half_width(validation_errors, INTERVAL_COVERAGE),
    )
