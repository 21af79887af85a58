"""Samplers of training windows: randomly deformed ones, and the published sliding ones.

A sampler is a pure function of the window's index, so training is reproducible with any number of
workers and after a resume.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import njit

from lithoflow.array_types import Float32Array, Float64Array, Int64Array
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.seismic.data.survey import find_live_traces
from lithoflow.seismic.models.compact_unet import CompactUNetPair
from lithoflow.seismic.models.pyramid_unet import list_window_starts
from lithoflow.seismic.models.sliding_window import LabelledSection, extract_traces, is_live_trace

WindowSampler = Callable[[int], LabelledSection]

_BAND_COUNT = 8  # horizontal bands of equal height, which are deformed independently
_THICKNESS_STD = 0.09  # as a fraction of a band's height
_WEDGE_STD = 0.04  # of a band's thickness, in samples per trace
_THROW_STD = 0.003  # of a band's fault throw, as a fraction of the section's height
_FAULT_PROBABILITY = 0.1
_MAX_LOG2_STRETCH = 0.7
_TRUNCATION_PROBABILITY = 0.15
_MISSING_TRACES_PROBABILITY = 0.05
_MAX_MISSING_FRACTION = 0.5
_LOG_GAIN_STD = 0.3
_MAX_RELATIVE_NOISE = 0.1

_STEPS_PER_SLIDING_WINDOW = 8


def make_deformed_window_sampler(sections: Sequence[LabelledSection], seed: int) -> WindowSampler:
    """Make a sampler of windows that are deformed to resemble other lines of the survey.

    Each window is centred on a labelled trace. It is mirrored, stretched, thickened, wedged and
    faulted at random, may lose traces, and gets a random gain and noise.
    """
    live_masks = [find_live_traces(section.amplitudes) for section in sections]
    centres = np.vstack(
        [
            np.c_[np.full_like(section.labelled_traces, index), section.labelled_traces]
            for index, section in enumerate(sections)
        ]
    )
    width = CompactUNetPair.window_width

    def sample_window(window_index: int) -> LabelledSection:
        rng = np.random.default_rng([seed, window_index])
        section_index, centre = rng.choice(centres)
        offsets = np.arange(width) - width // 2
        stretch = rng.choice([-1, 1]) * 2 ** rng.uniform(-_MAX_LOG2_STRETCH, _MAX_LOG2_STRETCH)
        trace_indices = np.rint(centre + offsets * stretch).astype(int)

        is_present = is_live_trace(trace_indices, live_masks[section_index])
        if rng.random() < _TRUNCATION_PROBABILITY:
            direction = rng.choice([-1, 1])
            is_present &= offsets * direction <= rng.integers(width // 2)
        if rng.random() < _MISSING_TRACES_PROBABILITY:
            is_kept = rng.random(width) > rng.uniform(0, _MAX_MISSING_FRACTION)
            is_present &= is_kept | (offsets == 0)

        trace_indices = np.where(is_present, trace_indices, -1)
        return _deform_window(sections[section_index], trace_indices, offsets, rng)

    return sample_window


def make_sliding_window_sampler(
    sections: Sequence[LabelledSection], seed: int, size: int, window_count: int
) -> WindowSampler:
    """Make a sampler that cycles through a fixed set of square windows, reshuffled in each pass.

    Args:
        sections: The training sections.
        seed: The seed of the shuffling.
        size: The size of a window, in traces and samples.
        window_count: The maximum size of the set, evenly subsampled from the labelled windows.
    """
    all_corners = _list_labelled_window_corners(sections, size)
    selected_indices = np.unique(np.linspace(0, len(all_corners) - 1, window_count).astype(int))
    corners = np.array(all_corners)[selected_indices]

    def sample_window(window_index: int) -> LabelledSection:
        pass_index, position = divmod(window_index, len(corners))
        order = np.random.default_rng([seed, pass_index]).permutation(len(corners))
        section_index, left, top = corners[order[position]]

        section = sections[section_index]
        trace_indices = left + np.arange(size)
        samples = np.s_[:, top : top + size]
        amplitudes = extract_traces(section.amplitudes[samples], trace_indices)
        # The shift turns the zero padding into UNLABELLED.
        labels = extract_traces(section.labels[samples] + 1, trace_indices) - 1
        return LabelledSection(amplitudes, labels)

    return sample_window


def _list_labelled_window_corners(
    sections: Sequence[LabelledSection], size: int
) -> list[tuple[int, int, int]]:
    """List the section index, first trace and first sample of each window that has a label."""
    step = size // _STEPS_PER_SLIDING_WINDOW
    corners = []
    for section_index, (_, labels) in enumerate(sections):
        for left in list_window_starts(labels.shape[0], size, step):
            for top in list_window_starts(labels.shape[1], size, step):
                if labels[left : left + size, top : top + size].max() != UNLABELLED:
                    corners.append((section_index, left, top))
    return corners


def _deform_window(
    section: LabelledSection,
    trace_indices: Int64Array,
    offsets: Int64Array,
    rng: np.random.Generator,
) -> LabelledSection:
    """Warp traces vertically, and apply gain and noise.

    As in a sedimentary basin, the top band is fixed, and displacements accumulate with depth.

    Args:
        section: The section to resample.
        trace_indices: The section's trace for each trace of the window, or -1 for a missing one.
        offsets: The distance of each trace from the centre of the window.
        rng: The random generator of this window.
    """
    sample_count = section.labels.shape[1]
    depths = np.arange(sample_count)
    band_edges = np.linspace(0, sample_count, _BAND_COUNT + 1)

    def sample_displacements(std: float) -> Float64Array:
        increments = [0, 0, *rng.normal(0, std, _BAND_COUNT - 1)]
        return np.interp(depths, band_edges, np.cumsum(increments))

    is_faulted = (offsets > rng.choice(offsets)) & (rng.random() < _FAULT_PROBABILITY)
    thickening = sample_displacements(_THICKNESS_STD * band_edges[1])
    wedging = np.outer(offsets, sample_displacements(_WEDGE_STD))
    faulting = np.outer(is_faulted, sample_displacements(_THROW_STD * sample_count))
    source_depths = depths + thickening + wedging + faulting
    amplitudes, labels = _resample_traces(*section, trace_indices, source_depths)

    log_gain = np.interp(depths, band_edges, rng.normal(0, _LOG_GAIN_STD, len(band_edges)))
    gain = np.exp(log_gain).astype(np.float32)
    noise = rng.standard_normal(source_depths.shape, np.float32)
    noise = noise * amplitudes.std() * rng.uniform(0, _MAX_RELATIVE_NOISE)
    return LabelledSection((amplitudes + noise * (amplitudes != 0)) * gain, labels)


@njit(cache=True, nogil=True)
def _resample_traces(
    amplitudes: Float32Array,
    labels: ClassIndices,
    trace_indices: Int64Array,
    source_depths: Float64Array,
) -> tuple[Float32Array, ClassIndices]:
    """Sample traces at fractional depths: amplitudes linearly, and labels by nearest neighbour."""
    last_sample = labels.shape[1] - 1
    window_amplitudes = np.zeros(source_depths.shape, np.float32)
    window_labels = np.full(source_depths.shape, UNLABELLED, np.int8)
    for row in np.flatnonzero(trace_indices >= 0):
        trace = trace_indices[row]
        baseline = amplitudes[trace].mean()  # in an image, zero amplitude is mid-grey
        for column, depth in enumerate(source_depths[row]):
            if 0 <= depth <= last_sample:
                i = min(int(depth), last_sample - 1)
                upper = amplitudes[trace, i]
                lower = amplitudes[trace, i + 1]
                window_amplitudes[row, column] = upper + (depth - i) * (lower - upper) - baseline
                window_labels[row, column] = labels[trace, int(depth + 0.5)]
    return window_amplitudes, window_labels
