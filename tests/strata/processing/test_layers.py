"""Stratigraphic order, and operations on layer tables."""

import numpy as np

from fixtures.strata import build_layer_table
from lithoflow.strata.processing.layers import (
    infer_allowed_transitions,
    order_strata,
    overlay_layers,
)


def test_order_is_inferred_transitively():
    layers = build_layer_table(
        ("A", 0, 9, "x"), ("A", 9, 20, "y"), ("B", 0, 1, "y"), ("B", 1, 2, "z")
    )
    assert order_strata(layers) == ["x", "y", "z"]
    assert np.array_equal(infer_allowed_transitions(layers, ["x", "y", "z"]), np.tri(3).T)


def test_recurring_strata_allow_all_transitions():
    layers = build_layer_table(("A", 0, 1, "x"), ("A", 1, 2, "y"), ("A", 2, 3, "x"))
    assert infer_allowed_transitions(layers, ["x", "y"]).all()


def test_overlay_keeps_foreground_and_fills_gaps():
    logged = build_layer_table(("A", 1, 3, "x"))
    predicted = build_layer_table(("A", 0, 2, "y"), ("A", 2, 5, "z"), ("B", 0, 1, "y"))
    assert overlay_layers(logged, predicted).to_numpy().tolist() == [
        ["A", 0, 1, "y"],
        ["A", 1, 3, "x"],
        ["A", 3, 5, "z"],
        ["B", 0, 1, "y"],
    ]
