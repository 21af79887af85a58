"""Evaluation plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from lithoflow.array_types import Float64Array, Int64Array
from lithoflow.ml.evaluation.regression import compute_r2, compute_rmse

_MIN_PRINTED_PERCENT = 0.05
_DARK_CELL_PERCENT = 60
_MAX_HORIZONTAL_LABEL_LENGTH = 3


def plot_predicted_against_true(
    true: Float64Array, predictions: Mapping[str, Float64Array], unit: str
) -> Figure:
    """Draw one scatter plot for each model's predictions, on shared axes."""
    figure = Figure(figsize=(4.4 * len(predictions), 4.6), layout="constrained")
    panels = figure.subplots(1, len(predictions), sharex=True, sharey=True, squeeze=False)[0]
    values = np.concatenate([true, *predictions.values()])
    values = values[np.isfinite(values)]
    limits = (values.min(), values.max())
    for panel, (name, predicted) in zip(panels, predictions.items(), strict=True):
        panel.plot(limits, limits, color="0.6", linewidth=1)
        panel.scatter(true, predicted, s=14, alpha=0.6, linewidths=0)
        scores = f"R² {compute_r2(true, predicted):.3f}, RMSE {compute_rmse(true, predicted):.3f}"
        panel.set(title=f"{name}: {scores}", xlabel=f"True {unit}", aspect="equal")
    panels[0].set_ylabel(f"Predicted {unit}")
    return figure


def plot_confusion_matrix(counts: Int64Array, class_names: Sequence[object]) -> Figure:
    """Draw a confusion matrix, as percentages of each true class."""
    labels = [str(name) for name in class_names]
    excess_label_length = max(max(map(len, labels)) - _MAX_HORIZONTAL_LABEL_LENGTH, 0)
    size_inches = 2.2 + 0.38 * len(labels) + 0.07 * excess_label_length
    figure = Figure(figsize=(size_inches, size_inches), layout="constrained")
    panel = figure.subplots()

    percentages = 100 * counts / np.maximum(counts.sum(axis=1)[:, None], 1)
    panel.imshow(percentages, "Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(percentages >= _MIN_PRINTED_PERCENT):
        percent = percentages[row, column]
        colour = "white" if percent > _DARK_CELL_PERCENT else "black"
        panel.text(column, row, f"{percent:.1f}", ha="center", va="center", color=colour, size=8)

    panel.set(title="Per cent of each class", xlabel="Predicted", ylabel="Labelled")
    panel.set_xticks(range(len(labels)), labels, rotation=90 if excess_label_length else 0)
    panel.set_yticks(range(len(labels)), labels)
    return figure
