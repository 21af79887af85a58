"""The settings of each model that a run fits, derived from its configuration."""

import numpy as np

from lithoflow.errors import InputError
from lithoflow.ml.results import ReferencedModel
from lithoflow.porous.inference.predictor import PorousPredictor
from lithoflow.porous.models.base import ModelSettings, NetworkConfig
from lithoflow.porous.models.inputs import check_cnn3d_shape
from lithoflow.porous.models.registry import (
    MODEL_VARIANTS,
    NETWORK_KINDS,
    SEARCHED_KINDS,
    ModelVariant,
    get_model_kind,
)
from lithoflow.porous.training.config import PorousTrainingConfig
from lithoflow.porous.training.sources import SampleManifest

# These keys of the lstm section configure the run, and are not stored with a network.
_UNSTORED_KEYS = {"rates", "steps"}


def draw_candidates(config: PorousTrainingConfig) -> dict[str, list[ModelSettings]]:
    """Draw ``config.trials`` candidates for each searched model in ``config.models``.

    A model that is not restricted to one sequence cycles through all sequences together and each
    sequence alone.
    """
    candidates: dict[str, list[ModelSettings]] = {}
    for name in config.models:
        variant = MODEL_VARIANTS[name]
        if variant.kind_name not in SEARCHED_KINDS:
            continue
        kind = SEARCHED_KINDS[variant.kind_name]
        channel_choices = [variant.channels]
        if variant.sequence_name is None:
            channel_choices += [[channel] for channel in variant.channels]

        rng = np.random.default_rng([config.seed, kind.seed_index])
        candidates[name] = [
            {
                "kind": variant.kind_name,
                "channels": channel_choices[trial % len(channel_choices)],
                **kind.search_space.sample(rng),
            }
            for trial in range(config.trials)
        ]
    return candidates


def build_network_settings(
    config: PorousTrainingConfig, parent: ReferencedModel[PorousPredictor] | None = None
) -> dict[str, ModelSettings]:
    """Return the settings of each network to train, by model name.

    A ``parent`` gives one network, with its architecture and the optimiser settings of ``config``.

    Raises:
        InputError: If ``parent`` is not a network.
    """
    if parent is not None:
        return {parent.predictor.model.kind_name: _build_fine_tuning_settings(config, parent)}

    networks = {}
    for name in config.models:
        variant = MODEL_VARIANTS[name]
        if variant.kind_name in NETWORK_KINDS:
            section = config.get_network_config(variant.kind_name)
            settings = {
                "kind": variant.kind_name,
                "channels": variant.channels,
                **section.model_dump(exclude=_UNSTORED_KEYS),
            }
            networks[name] = _apply_sequence_rate(settings, config)
    return networks


def check_model_inputs(
    name: str, settings: ModelSettings, manifest: SampleManifest, *, is_batched: bool
) -> None:
    """Raise an InputError if the model ``name`` cannot read the samples.

    ``is_batched`` is true for training, which stacks several images into one tensor.
    """
    input_type = get_model_kind(settings["kind"]).input_type
    if not manifest.has_volumes and input_type != "midplanes":
        raise InputError(
            f"DeePore's compact file holds only mid-planes, which the model {name} cannot read. "
            "Use the full file, or the model midplane."
        )
    if input_type == "voxels":
        check_cnn3d_shape(min(manifest.shapes, key=min), settings["shrink"])
        if is_batched and len(manifest.shapes) > 1:
            raise InputError(
                f"{name} trains on images of one shape, but the samples have "
                f"{len(manifest.shapes)} shapes. Give every image the same region."
            )


def _build_fine_tuning_settings(
    config: PorousTrainingConfig, parent: ReferencedModel[PorousPredictor]
) -> ModelSettings:
    model = parent.predictor.model
    if model.kind_name not in NETWORK_KINDS:
        raise InputError(
            f"init={parent.uri} is a {model.kind_name} model, and only networks can be fine-tuned. "
            "Train one with models=residual."
        )
    section = config.get_network_config(model.kind_name)
    optimisation_settings = section.model_dump(include=set(NetworkConfig.model_fields))
    return _apply_sequence_rate(model.regressor.settings | optimisation_settings, config)


def _apply_sequence_rate(settings: ModelSettings, config: PorousTrainingConfig) -> ModelSettings:
    """Override the learning rate of an LSTM on one sequence with that in ``lstm.rates``."""
    if settings["kind"] == "lstm":
        for sequence_name, learning_rate in config.lstm.rates.items():
            if settings["channels"] == ModelVariant("lstm", sequence_name).channels:
                return settings | {"rate": learning_rate}
    return settings
