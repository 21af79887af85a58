"""The simulation of realisations from an image file, as a batch job that writes files."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.atomic import check_output_file, check_output_unused, write_atomically
from lithoflow.io.paths import compute_digest, get_file_signature
from lithoflow.io.volumes.base import parse_sizes
from lithoflow.micrograph.data.images import (
    WRITABLE_SUFFIXES,
    ImageReadOptions,
    Micrograph,
    check_output_format,
    read_raw_pixels,
    write_micrograph,
)
from lithoflow.micrograph.processing.ccsim.simulation import MaskedArray, simulate
from lithoflow.micrograph.processing.ccsim.statistics import compare_realisation
from lithoflow.micrograph.reporting.simulation_plots import plot_realisation
from lithoflow.ml.artifact import Arrays, decode_json_array, encode_json_array
from lithoflow.ml.executor import BatchJob, MapBatches

_LARGE_JOB_PIXELS = 2**24  # a larger job takes longer than starting Ray
_MEMORY_PER_OUTPUT_PIXEL = 64
_MEMORY_PER_SOURCE_PIXEL = 16
_METRICS_KEY = "likeness"  # stored in the cached results of an unfinished job


@dataclass(frozen=True)
class RealisationWriter:
    """Simulates and writes realisations of one source image.

    Attributes:
        input_paths: The source file, followed by the file of the conditioning data if there is one.
        shape: The shape of each realisation.
        conditioning_data: The pixels to preserve, masked where they are unknown.
        simulation_options: The keys of ``SimulationOptions``.
        cache_settings: All other settings that affect the result, for the cache key.
    """

    input_paths: list[Path]
    source: Micrograph
    shape: tuple[int, ...]
    conditioning_data: MaskedArray | None
    simulation_options: Mapping[str, Any]
    cache_settings: Mapping[str, Any]

    @classmethod
    def from_files(
        cls,
        source_path: Path,
        read_options: Mapping[str, Any],
        shape_text: str | None,
        known_path: Path | None,
        unknown_value: float | None,
        simulation_options: Mapping[str, Any],
    ) -> Self:
        """Read the inputs of a simulation.

        Args:
            source_path: The training image.
            read_options: The keys of ``ImageReadOptions``.
            shape_text: The output shape, such as ``"512,512"``. By default that of the
                conditioning data, or else that of the source.
            known_path: An image whose pixels every realisation preserves.
            unknown_value: The value that, like NaN, marks the pixels to simulate in that image.
            simulation_options: The keys of ``SimulationOptions``.

        Raises:
            InputError: If a file or the shape is invalid.
        """
        source = ImageReadOptions.parse(read_options).read_file(source_path)
        input_paths = [source_path]
        shape = source.pixels.shape

        conditioning_data = None
        if known_path is not None:
            conditioning_data = _read_conditioning_data(
                known_path, unknown_value, source_path, source
            )
            input_paths.append(known_path)
            shape = conditioning_data.shape
        if shape_text:
            shape = parse_sizes(shape_text, source.pixels.ndim)

        # The keys and their order identify the cached results of an unfinished job.
        cache_settings = {**read_options, "unknown": unknown_value, "quilting": simulation_options}
        return cls(
            input_paths, source, shape, conditioning_data, simulation_options, cache_settings
        )

    def write_realisations(
        self,
        output: Path,
        first_seed: int,
        count: int | None,
        figure_path: Path | None,
        map_batches: MapBatches,
    ) -> list[dict[str, Any]]:
        """Simulate realisations with consecutive seeds, and write all of them or none.

        Args:
            output: An image file if ``count`` is None, and otherwise a new directory.
            first_seed: The seed of the first realisation.
            count: The number of realisations in the directory.
            figure_path: A PNG file that compares the first realisation with the source.
            map_batches: Runs the simulations.

        Returns:
            For each realisation, its ``file`` and the metrics of ``compare_realisation``.

        Raises:
            InputError: If an output cannot be written, or the simulation options are invalid.
        """
        self._check_outputs(output, count, figure_path)
        seeds = range(first_seed, first_seed + (count or 1))
        results = map_batches(self._build_batch_job(seeds))

        rows = []
        with ExitStack() as stack:
            temporary_path = stack.enter_context(write_atomically(output.resolve()))
            if count:
                temporary_path.mkdir()

            for seed, arrays in zip(seeds, results, strict=True):
                relative_path = f"realisation_{seed}.tif" if count else "."
                realisation = self.source._replace(pixels=arrays["pixels"])
                write_micrograph(temporary_path / relative_path, realisation)
                metrics = decode_json_array(arrays[_METRICS_KEY])
                rows.append({"file": str(output / relative_path), **metrics})

                if figure_path and seed == first_seed:
                    figure = plot_realisation(realisation.pixels, self.source.pixels)
                    figure.savefig(stack.enter_context(write_atomically(figure_path)))
        return rows

    def _check_outputs(self, output: Path, count: int | None, figure_path: Path | None) -> None:
        if count:
            check_output_unused(output)
        else:
            check_output_file(output, WRITABLE_SUFFIXES, self.input_paths)
            check_output_format(output, self.source.pixels)

        check_output_file(figure_path, [".png"], self.input_paths)
        if figure_path and figure_path.resolve().is_relative_to(output.resolve()):
            raise InputError(
                f"{figure_path}: --figure equals --output or is inside it. Use another path."
            )

    def _build_batch_job(self, seeds: range) -> BatchJob:
        signatures = [get_file_signature(path) for path in self.input_paths]
        pixel_count = prod(self.shape)
        return BatchJob(
            compute=_simulate_realisation,
            items=seeds,
            shared=self,
            digest=compute_digest([seeds, self.shape, self.cache_settings, *signatures]),
            is_large=len(seeds) > 1 and len(seeds) * pixel_count > _LARGE_JOB_PIXELS,
            memory_bytes=(
                _MEMORY_PER_OUTPUT_PIXEL * pixel_count
                + _MEMORY_PER_SOURCE_PIXEL * self.source.pixels.size
            ),
            title="Simulating",
        )


def _read_conditioning_data(
    path: Path, unknown_value: float | None, source_path: Path, source: Micrograph
) -> MaskedArray:
    """Read an image, and mask the pixels that are NaN or equal ``unknown_value``."""
    pixels = read_raw_pixels(path)
    if path.samefile(source_path):
        raise InputError(
            f"{source_path}: is both the source and --known, so its unknown pixels would be "
            "copied. Use a crop without unknown pixels as the source."
        )

    # An image of the source's uncropped shape is assumed to have the same information bar.
    row_count, *other_sizes = source.pixels.shape
    if pixels.shape == (row_count + source.bar_rows, *other_sizes):
        pixels = pixels[:row_count]

    conditioning_data = np.ma.masked_where(np.isnan(pixels) | (pixels == unknown_value), pixels)
    if not np.ma.count_masked(conditioning_data):
        raise InputError(f"{path}: has no unknown pixel. Pass their value as --unknown.")
    return conditioning_data


def _simulate_realisation(seed: int, writer: RealisationWriter) -> Arrays:
    """Compute one item of a batch job."""
    source = writer.source.pixels
    with prefix_errors(writer.input_paths[0]):
        realisation = simulate(
            source, writer.shape, seed, writer.conditioning_data, **writer.simulation_options
        )
    metrics = compare_realisation(realisation, source)
    return {"pixels": realisation.pixels, _METRICS_KEY: encode_json_array(metrics)}
