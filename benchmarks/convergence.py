"""The solver's error estimate against long runs, on real and generated media."""

import json
from functools import partial

import numpy as np
from scipy import ndimage

from lithoflow.porous import permeability, sphere_pack
from rocks import read_rock_scan

SAMPLES_PER_MEDIUM = 20
GENERATED_SHAPE = (80, 64, 64)
SUBVOLUME_SIZE = 96
REFERENCE_TOLERANCE = 1e-5
SEED = 2027


def generate_blobs(rng, porosity, sigma, shape=GENERATED_SHAPE):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return noise < np.quantile(noise, porosity)


def generate_pack(rng):
    return sphere_pack(GENERATED_SHAPE, rng.integers(999), diameter_voxels=rng.uniform(8, 45))


def generate_tight_rock(rng):
    return generate_blobs(rng, rng.uniform(0.13, 0.16), 1.5)


def generate_vuggy_rock(rng):
    return generate_blobs(rng, 0.18, 1.2) | generate_blobs(rng, 0.12, 6)


def generate_fractured_rock(rng):
    pore = generate_blobs(rng, 0.15, 1.2)
    aperture = rng.integers(1, 9)
    fracture_shape = (GENERATED_SHAPE[0], aperture, GENERATED_SHAPE[2])
    pore[:, 30 : 30 + aperture] |= generate_blobs(rng, 0.7, 3, fracture_shape)
    return pore


def generate_open_medium(rng):
    return generate_blobs(rng, rng.uniform(0.9, 0.999), 3)


def sample_subvolume(scan, rng):
    corner = rng.integers(np.subtract(scan.shape, SUBVOLUME_SIZE))
    return scan[*map(slice, corner, corner + SUBVOLUME_SIZE, strict=True)]


def measure_errors(draw_image, rng):
    """Compare the default tolerance with a long run, alternating wall and mirror sides."""
    runs = []
    while len(runs) < SAMPLES_PER_MEDIUM:
        pore = draw_image(rng)
        sides = "mirror" if len(runs) % 2 else "wall"
        flow = permeability(pore, sides=sides)
        if flow.sealed:
            continue
        reference = permeability(pore, sides=sides, tolerance=REFERENCE_TOLERANCE)
        runs.append((abs(flow.k_voxel2 / reference.k_voxel2 - 1), flow.error, flow.steps))

    errors, estimated_errors, step_counts = np.array(runs).T
    return {
        "median_steps": np.median(step_counts),
        "largest_error": errors.max(),
        "largest_error_over_estimate": (errors / estimated_errors).max(),
    }


def main():
    media = {
        "berea": partial(sample_subvolume, read_rock_scan("berea")),
        "ketton": partial(sample_subvolume, read_rock_scan("ketton")),
        "packs": generate_pack,
        "tight": generate_tight_rock,
        "vuggy": generate_vuggy_rock,
        "fractured": generate_fractured_rock,
        "open": generate_open_medium,
    }
    rng = np.random.default_rng(SEED)
    results = {name: measure_errors(draw_image, rng) for name, draw_image in media.items()}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
