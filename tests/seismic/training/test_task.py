import numpy as np
import pytest
import torch

from lithoflow.ml.nn.trainer import WorkerContext, iterate_epochs
from lithoflow.seismic.models.sliding_window import LabelledSection
from lithoflow.seismic.training.config import NetworkTrainingConfig
from lithoflow.seismic.training.dataset import FaciesDataset
from lithoflow.seismic.training.task import build_training_task, compute_loss


def test_compute_loss_adds_dice_and_ignores_unlabelled_samples():
    labels = torch.tensor([[[0, 0, 1, -1]]])
    logits = torch.zeros(1, 1, 4, 2)
    logits[0, 0, 3, 0] = 9

    cross_entropy = 0.75 * np.log(2)
    dice_loss = 1 - np.mean([(2 * 1 + 1) / (1.5 + 2 + 1), (2 * 0.5 + 1) / (1.5 + 1 + 1)])
    loss = compute_loss(logits, labels, dice_weight=0.1)
    assert loss.item() == pytest.approx(cross_entropy + 0.1 * dice_loss)


def test_resumed_training_equals_uninterrupted_training():
    labels = np.tile(np.repeat(np.int8([0, 1, 2]), 20), (150, 1))
    section = LabelledSection(labels - np.float32(1), labels)
    dataset = FaciesDataset([0, 1, 2], [section], [section], calibration_blocks=[])
    task = build_training_task(dataset, NetworkTrainingConfig(filters=4, steps=3, epochs=2))

    first_epoch = next(iterate_epochs(task, WorkerContext()))
    (resumed,) = iterate_epochs(task, WorkerContext(), first_epoch.state)
    _, uninterrupted = iterate_epochs(task, WorkerContext())
    for name, expected in uninterrupted.state.items():
        assert resumed.state[name].allclose(expected), name
