"""The published recipes: one training step at full size, and complete runs at a reduced size."""

import numpy as np
import pytest
import torch

from helpers import generate_blobs, load_registered_predictor, run_recipe, write_deepore_file
from lithoflow.errors import InputError
from lithoflow.ml.nn.trainer import WorkerContext
from lithoflow.porous import permeability
from lithoflow.porous.models.inputs import build_model_inputs, compute_midplane_maps
from lithoflow.porous.processing.sample_features import measure_sample
from lithoflow.porous.training.model_settings import build_network_settings
from lithoflow.porous.training.task import build_network_task
from lithoflow_jobs.recipes import load_recipe

SMALL_CPU_LSTM = [
    "gpus_per_worker=0",
    "lstm.hidden=8",
    "lstm.dense=8",
    "lstm.layers=1",
    "lstm.epochs=2",
]
POROSITIES = np.linspace(0.3, 0.6, 24)


def count_fitted_and_test_samples(metrics):
    return metrics["train_samples"] + metrics["validation_samples"], metrics["test_samples"]


@pytest.mark.parametrize(
    ("recipe_name", "model_name", "shape", "expected_million_parameters"),
    [
        ("published", "lstm_euler", (16, 16, 16), 121.7),
        ("published-deepore", "lstm", (16, 16, 16), 478.3),
        ("published", "cnn3d", (400, 128, 128), 0.7),
        ("published-deepore", "midplane", (256, 256, 256), 7.0),
    ],
)
@pytest.mark.slow
def test_full_size_network_reduces_loss_in_one_step(
    recipe_name, model_name, shape, expected_million_parameters
):
    """An LSTM's parameter count is independent of the sequence length, so its input is short."""
    overrides = ["data=a.h5"] if "deepore" in recipe_name else []
    settings = build_network_settings(load_recipe(f"porous/{recipe_name}", overrides))[model_name]
    pore = np.tile(generate_blobs((16, 16, 16), 0.4), np.floor_divide(shape, 16))
    inputs, _ = build_model_inputs(settings, 2, [measure_sample(pore, 0, "wall")], lambda _: pore)
    if settings["kind"] == "lstm":
        inputs = inputs[..., settings["channels"]]
    sample = inputs, np.ones(1)
    task = build_network_task(settings, sample, sample, seed=0)

    torch.manual_seed(0)
    network = task.build_network()
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert parameter_count / 1e6 == pytest.approx(expected_million_parameters, abs=0.1)

    (batch,) = task.iterate_batches(0, WorkerContext())
    initial_loss = task.loss(network(batch.inputs), batch.targets)
    initial_loss.backward()
    torch.optim.SGD(network.parameters(), 1e-6).step()
    assert task.validate(network) ** 2 < initial_loss.item()


def test_published_recipe_sets_learning_rate_for_each_sequence():
    networks = build_network_settings(load_recipe("porous/published"))
    channels_and_rates = {
        name: (settings["channels"], settings["rate"]) for name, settings in networks.items()
    }
    assert channels_and_rates["lstm_porosity"] == ([0], 1e-5)
    assert channels_and_rates["lstm_specific_surface"] == ([1], 1e-4)
    assert channels_and_rates["lstm_euler"] == ([2], 1e-3)
    assert channels_and_rates["lstm"] == ([0, 1, 2], 1e-4)


@pytest.mark.slow
def test_shipped_study_trains_without_simulation(cluster):
    result = run_recipe(
        "porous/published-small", "models=svr_specific_surface,knn_porosity", "trials=2"
    )
    assert count_fitted_and_test_samples(result["metrics"]) == (700, 300)
    assert result["metrics"]["svr_specific_surface_test_r2"] > 0.9

    predictor = load_registered_predictor(result["model"])
    assert not predictor.predict(generate_blobs((16, 16, 16), 0.5), {})["in_training_range"]


@pytest.mark.slow
def test_deepore_model_predicts_mean_of_axes_until_fine_tuned(cluster, tmp_path):
    pores = np.stack(
        [
            generate_blobs((16, 16, 16), porosity, seed=seed)
            for seed, porosity in enumerate(POROSITIES)
        ]
    )
    path = write_deepore_file(tmp_path / "a.h5", (~pores).astype("u1"), POROSITIES**3)
    result = run_recipe("porous/published-deepore", f"data={path}", "models=lstm", *SMALL_CPU_LSTM)
    metrics = result["metrics"]
    assert metrics["network_estimate_test_r2"] < metrics["kozeny_carman_test_r2"]

    predictor = load_registered_predictor("porous-deepore")
    np.save(tmp_path / "a.npy", pores[-1])
    prediction = predictor.verify_file(tmp_path / "a.npy", {})
    assert (prediction["axis"], prediction["label"]) == (None, "mean_of_axes")
    k_by_axis = [permeability(pores[-1], axis).k_voxel2 for axis in range(3)]
    assert prediction["solver_k_voxel2"] == pytest.approx(np.mean(k_by_axis))
    with pytest.raises(InputError, match="mean over the three axes"):
        predictor.predict(pores[0], {"axis": 0})

    metrics = run_recipe(
        "porous/published-transfer", "gpus_per_worker=0", "lstm.epochs=2", "samples=50"
    )["metrics"]
    assert count_fitted_and_test_samples(metrics) == (15, 35)
    assert metrics["test_rmse"] < metrics["init_test_rmse"]
    assert load_registered_predictor("porous-transfer").predict(pores[0], {"axis": 1})["axis"] == 1


@pytest.mark.slow
def test_compact_deepore_file_trains_only_midplane_cnn(cluster, tmp_path):
    porosities = POROSITIES[::3]
    pores = [generate_blobs((128, 128, 128), porosity) for porosity in porosities]
    maps = np.stack([np.moveaxis(compute_midplane_maps(pore), 0, 2) for pore in pores])
    path = write_deepore_file(tmp_path / "a.h5", maps, porosities**3)
    overrides = [f"data={path}", "name=compact", "gpus_per_worker=0", "midplane.size=16"]
    with pytest.raises(InputError, match="holds only mid-planes"):
        run_recipe("porous/published-deepore", *overrides)

    result = run_recipe(
        "porous/published-deepore", *overrides, "models=midplane", "midplane.epochs=30"
    )
    assert [row["model"] for row in result["scores"]] == ["midplane"]
    predictor = load_registered_predictor("compact")
    low_porosity_k = predictor.predict(pores[0], {})["k_voxel2"]
    high_porosity_k = predictor.predict(pores[-1], {})["k_voxel2"]
    assert low_porosity_k < high_porosity_k
