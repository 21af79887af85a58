"""Accuracy and speed of the default facies model on three public sets of sections.

Run it as ``accuracy.py seismic``.
"""

from itertools import product

import numpy as np
import torch

from lithoflow.ml.decoding import UNLABELLED
from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.ml.recorder import NullRecorder
from lithoflow.ml.results import ReferencedModel
from lithoflow.seismic import Survey, read
from lithoflow.seismic.models.pyramid_unet import PyramidUNet
from lithoflow.seismic.models.sliding_window import LabelledSection
from lithoflow.seismic.training.evaluation import evaluate_model
from lithoflow.seismic.training.pipeline import train_model
from lithoflow.seismic.training.sources import SeismicSource
from lithoflow_jobs.recipes import load_recipe
from rocks import get_public_file
from timing import measure_best_time, time_call

F3_TRAIN_LINES = {"inline": [241, 459, 608], "crossline": [380, 575, 778, 889]}
F3_TEST_LINES = {"inline": [130], "crossline": [327, 652]}
F3_FIRST_LINE = {"inline": 100, "crossline": 300}
CROSSING_BUFFER_TRACES = 5


def measure():
    """Return the metrics of each data set, and the prediction speed on F3."""
    f3_sections = load_sections("f3_silva_10")
    model, results = train_and_score(*split_f3_sections(f3_sections))
    results |= measure_speed(model, f3_sections["inline_130"].amplitudes)

    penobscot_sections = list(load_sections("penobscot_12").values())
    for section in penobscot_sections:
        section.labels[0] = UNLABELLED  # the data set's authors report this trace as unreliable
    _, results["penobscot"] = train_and_score(
        penobscot_sections[:6], penobscot_sections[9:], epochs=4
    )

    alaudah_sections = load_sections("f3_alaudah_6")
    results["alaudah"] = {}
    for test_name, test_section in alaudah_sections.items():
        train_sections = [
            section for name, section in alaudah_sections.items() if name != test_name
        ]
        _, results["alaudah"][test_name] = train_and_score(train_sections, [test_section], epochs=6)
    return results


def load_sections(dataset_name):
    """Load the labelled sections of a public data set, by name."""
    arrays = np.load(get_public_file(f"seismic/{dataset_name}_sections.npz"))
    names = sorted(key.removesuffix("_label") for key in arrays if key.endswith("_label"))
    return {
        name: LabelledSection(
            amplitudes=arrays[f"{name}_amplitude"].T.astype(np.float32),
            labels=arrays[f"{name}_label"].T.astype(np.int8),
        )
        for name in names
    }


def split_f3_sections(sections):
    """Return the training and test sections, without test labels near crossing training lines."""
    for test_axis, train_axis in ("inline", "crossline"), ("crossline", "inline"):
        crossings = product(F3_TEST_LINES[test_axis], F3_TRAIN_LINES[train_axis])
        for test_number, train_number in crossings:
            trace = train_number - F3_FIRST_LINE[train_axis]
            buffer = slice(trace - CROSSING_BUFFER_TRACES, trace + CROSSING_BUFFER_TRACES + 1)
            sections[f"{test_axis}_{test_number}"].labels[buffer] = UNLABELLED
    return select_lines(sections, F3_TRAIN_LINES), select_lines(sections, F3_TEST_LINES)


def select_lines(sections, numbers_by_axis):
    return [
        sections[f"{axis}_{number}"]
        for axis, numbers in numbers_by_axis.items()
        for number in numbers
    ]


def to_source(sections):
    surveys = [read(section.amplitudes.T, section.labels.T) for section in sections]
    return SeismicSource("Public sections", surveys)


def train_and_score(train_sections, test_sections, epochs=None):
    """Run the pipeline of seismic/default without Ray. Return the model and its test metrics."""
    overrides = ["data=-"]
    if epochs:
        overrides.append(f"network.epochs={epochs}")
    recipe = load_recipe("seismic/default", overrides)
    executor = LocalExecutor()
    recorder = NullRecorder()

    training_s, training = time_call(
        lambda: train_model(to_source(train_sections), recipe, executor, recorder)
    )
    model = ReferencedModel(recipe.name, training.predictor)
    evaluation = evaluate_model(model, to_source(test_sections), executor, recorder)
    metrics = {**evaluation.metrics, "training_s": training_s}
    print(metrics, flush=True)
    return training.predictor.model, metrics


@torch.no_grad()
def measure_speed(model, amplitudes):
    """Time a full prediction of one section against one forward pass of the published network."""
    published_network = PyramidUNet(len(model.classes)).eval()
    image = torch.tensor(amplitudes.T[None, None])
    published_times_s = []
    for memory_format in torch.contiguous_format, torch.channels_last:
        published_network.to(memory_format=memory_format)
        published_times_s.append(
            measure_best_time(lambda: published_network.compute_image_logits(image), repeats=2)
        )

    survey = Survey.from_array(amplitudes.T)
    predict_s = measure_best_time(lambda: model.predict(survey, survey.full_block))
    return {
        "speedup": min(published_times_s) / predict_s,
        "predict_s": predict_s,
        "published_predict_s": min(published_times_s),
    }
