"""The training pipeline behind both ``learn()`` and the recipes."""

from collections.abc import Sequence

import numpy as np

from lithoflow.errors import InputError
from lithoflow.micrograph.data.images import TrainingImage
from lithoflow.micrograph.inference.predictor import MicrographPredictor
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.micrograph.training.config import MicrographTrainingConfig
from lithoflow.micrograph.training.dataset import (
    MicrographDataset,
    prepare_dataset,
    simulate_realisations,
)
from lithoflow.micrograph.training.evaluation import (
    compute_mean_psnr_db,
    describe_test_overlap,
    score_models,
)
from lithoflow.micrograph.training.sources import MicrographSource, assign_splits
from lithoflow.micrograph.training.task import build_training_task
from lithoflow.ml.executor import Executor, MetricSpec
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import ReferencedModel, TrainingResult

_DEFAULT_SCALE = 4
_VALIDATION_METRIC = MetricSpec(
    key="validation_db",
    title="validation signal-to-error ratio (dB)",
    from_error=lambda log_mse: -10 * log_mse / np.log(10),
)


def train_model(
    source: MicrographSource,
    config: MicrographTrainingConfig,
    executor: Executor,
    recorder: RunRecorder,
    parent: ReferencedModel[MicrographPredictor] | None = None,
) -> TrainingResult:
    """Prepare and split the images, train a network, and score it on the test split.

    If ``config.realisations`` is positive, a second network is trained on the images and their
    realisations, and the network with the higher validation PSNR is selected.

    Args:
        source: High-resolution images, with or without measured pairs.
        config: The training settings.
        executor: Runs the data and training stages.
        recorder: Records the parameters and the lineage of the data.
        parent: A model to fine-tune. Its architecture overrides that of ``config.network``.

    Returns:
        The selected model, with the test metrics of all networks and of bicubic interpolation.

    Raises:
        InputError: If the images are invalid, or inconsistent with the settings or the parent.
    """
    config.check_realisations(source.has_pairs)
    source = assign_splits(source, config.test)
    scale = resolve_scale(config, parent)
    parent_model = parent.predictor.model if parent else None

    dataset = prepare_dataset(source, scale, parent_model, executor, recorder)
    if not dataset.select_split("train") or not dataset.select_split("test"):
        raise InputError(
            f"No valid image remains in the training or the test split. {' '.join(recorder.notes)}"
        )

    # These names identify each network's checkpoint directory, child run and metrics.
    train_images = dataset.list_training_images("train")
    images_by_network: dict[str, list[TrainingImage]] = {config.network.kind: train_images}
    if config.realisations:
        realisations = simulate_realisations(
            train_images, config.realisations, config.seed, executor
        )
        images_by_network["with_realisations"] = train_images + realisations

    validation_images = dataset.list_training_images("validation")
    models = {
        name: _train_network(name, images, validation_images, scale, config, parent_model, executor)
        for name, images in images_by_network.items()
    }

    executor.progress("Scoring", None)
    notes = _describe_data(dataset, source, config)
    selected_name: str = config.network.kind
    if len(models) > 1:
        validation_regions = dataset.select_split("validation")
        selected_name = max(
            models, key=lambda name: compute_mean_psnr_db(models[name], validation_regions)
        )
        notes.append(f"{selected_name} has the highest validation PSNR.")

    if parent is not None:
        models["init"] = parent.predictor.model
        overlap_warning = describe_test_overlap(dataset, parent.uri, recorder)
        if overlap_warning:
            notes.append(overlap_warning)

    evaluation = score_models(models, selected_name, dataset, notes, recorder, "test_")
    model = models[selected_name]
    return TrainingResult(
        MicrographPredictor(model), model.architecture.kind, dataset.digest, evaluation
    )


def resolve_scale(
    config: MicrographTrainingConfig, parent: ReferencedModel[MicrographPredictor] | None
) -> int:
    """Return the scale factor, or raise an InputError if it differs from the parent's."""
    if parent is None:
        return config.scale or _DEFAULT_SCALE

    parent_scale = parent.predictor.model.scale
    if config.scale not in (None, parent_scale):
        raise InputError(
            f"scale={config.scale} differs from the scale factor {parent_scale} of "
            f"init={parent.uri}. Omit scale=."
        )
    return parent_scale


def _train_network(
    name: str,
    train_images: Sequence[TrainingImage],
    validation_images: Sequence[TrainingImage],
    scale: int,
    config: MicrographTrainingConfig,
    parent_model: SuperResolutionModel | None,
    executor: Executor,
) -> SuperResolutionModel:
    """Train one network, from the parent's weights if there is a parent."""
    network_config = config.network
    initial_weights = None
    if parent_model is not None:
        network_config = network_config.model_copy(update=parent_model.architecture.model_dump())
        initial_weights = parent_model.weights

    task = build_training_task(
        train_images, validation_images, scale, network_config, config.seed, initial_weights
    )
    weights = executor.train(
        name, network_config.model_dump(), task, _VALIDATION_METRIC, max_cpus=None
    )
    ndim = train_images[0].high_resolution.ndim
    return SuperResolutionModel.from_weights(network_config, ndim, scale, weights)


def _describe_data(
    dataset: MicrographDataset, source: MicrographSource, config: MicrographTrainingConfig
) -> list[str]:
    """Return notes on the data set and its test split."""
    image_type = "volume" if dataset.regions[0].high_resolution.ndim == 3 else "image"
    if source.is_synthetic:
        image_type = f"synthetic {image_type}"
    if len(dataset.images) > 1:
        image_type += "s"

    if config.test:
        test_split = f"{', '.join(config.test)}, held out whole"
    else:
        test_split = "a strip of every image, adjacent to its training and validation strips"
    return [
        f"The data set has {len(dataset.images)} {image_type}.",
        f"The test split is {test_split}.",
        dataset.describe_inputs(),
    ]
