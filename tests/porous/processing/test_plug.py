"""Detection and masking of cylindrical plugs."""

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.porous import Options, analyse, locate_plug
from lithoflow.porous.processing.plug import resolve_plug

ROCK = generate_blobs((64, 80, 84), 0.3)


def compute_radial_distance(shape, centre, tilt=0.0):
    """Return each voxel's distance from a line along axis 0, with slope ``tilt`` along axis 1."""
    x, y, z = np.indices(shape)
    return np.hypot(y - centre[0] - tilt * (x - shape[0] / 2), z - centre[1])


@pytest.mark.parametrize(("has_air", "tilt"), [(True, 0), (False, 0), (True, 0.1)])
def test_locate_plug_excludes_surroundings(has_air, tilt):
    is_outside = compute_radial_distance(ROCK.shape, (38, 43), tilt) > 33
    scan = np.where(is_outside, has_air, ROCK)

    plug = locate_plug(scan, 0)
    assert plug.centre == pytest.approx((38, 43), abs=1)
    assert plug.diameter > 60 - 64 * tilt
    assert not (is_outside & plug.compute_section_mask(scan.shape)).any()

    assert analyse(scan, Options(plug="auto")).features.porosity == pytest.approx(0.3, abs=0.02)
    with pytest.raises(InputError, match="--axis 2 --plug auto"):
        analyse(scan.T)


@pytest.mark.parametrize("gap", [0, 3])
def test_locate_plug_excludes_sleeve(gap):
    distance = compute_radial_distance(ROCK.shape, (40, 42))
    is_air = (distance < 28 + gap) | (distance > 37)
    scan = np.where(distance < 28, ROCK, is_air)

    assert 50 < locate_plug(scan, 0).diameter < 56
    with pytest.raises(InputError, match="shows a plug"):
        analyse(scan)


@pytest.mark.parametrize(
    ("radius", "region"),
    [(20, np.s_[:]), (44, np.s_[:]), (33, np.s_[:24]), (33, np.s_[:, :40])],
    ids=["small", "wider_than_image", "short", "half"],
)
def test_plug_check_rejects_air_around_rock_of_any_shape(radius, region):
    is_air = compute_radial_distance(ROCK.shape, (40, 42)) > radius
    scan = (ROCK | is_air)[region]

    with pytest.raises(InputError, match="shows a plug"):
        analyse(scan)
    assert analyse(scan, Options(plug="none")).features.porosity == scan.mean()


def test_plug_check_accepts_berea_subvolumes(berea):
    rng = np.random.default_rng(0)
    for shape in rng.integers(16, 120, (150, 3)):
        corner = rng.integers(400 - shape)
        subvolume = berea[*map(slice, corner, corner + shape, strict=True)]
        assert resolve_plug(subvolume, 0, None) is None


def test_locate_plug_rejects_box_of_rock():
    with pytest.raises(InputError, match="No plug"):
        locate_plug(ROCK, 0)


def test_plug_check_accepts_pipe():
    pipe = compute_radial_distance((32, 40, 40), (19.5, 19.5)) < 16
    assert analyse(pipe).features.porosity == pipe.mean()
