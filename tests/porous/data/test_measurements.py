"""Tables of images and measured permeabilities."""

from pathlib import Path

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.porous.data.measurements import (
    MeasuredSample,
    check_group_overlap,
    read_measurements,
)
from lithoflow.porous.data.scans import PermeabilityRequest


@pytest.fixture
def read_csv_text(tmp_path):
    """A function that reads CSV text as a table beside the images a.npy and scans/b.npy."""
    (tmp_path / "scans").mkdir()
    for name in "a.npy", "scans/b.npy":
        (tmp_path / name).touch()

    def read_text(text, group_column=None, **defaults):
        (tmp_path / "k.csv").write_text(text)
        return read_measurements(tmp_path / "k.csv", defaults, group_column)

    return read_text


@pytest.mark.parametrize(
    ("header", "value"),
    [("k_md", 1000), ("k (D)", 1), ("Permeability [m^2]", 9.869233e-13), ("k_voxel2", 0.246730825)],
)
def test_read_measurements_takes_unit_from_header(read_csv_text, header, value):
    (sample,) = read_csv_text(f"image,{header},voxel size (µm)\na.npy,{value},2\n")
    assert sample.k_voxel2 == pytest.approx(0.9869233 / 4)


def test_read_measurements_overrides_defaults_per_row(read_csv_text, tmp_path):
    text = "File,k_um2,voxel_size,Axis,Well\na.npy,8,,,007\nscans\\b.npy,8,1um,2,W2\n"
    first, second = read_csv_text(text, "well", voxel_size="2um", pore="0")

    assert (first.k_voxel2, first.axis, first.group, first.request.pore) == (2, 0, "007", "0")
    assert (second.k_voxel2, second.axis, second.path) == (8, 2, tmp_path / "scans" / "b.npy")


def test_read_measurements_groups_by_image_without_group_column(read_csv_text):
    samples = read_csv_text("image,k_voxel2,axis\na.npy,1,0\n./a.npy,2,1\nscans/b.npy,1,0\n")
    assert samples[0].group == samples[1].group != samples[2].group


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,k\na.npy,1", "column k_md or"),
        ("image,k_md,k_d\na.npy,1,1", "columns k_md and k_d"),
        ("image,k_md\na.npy,1", "row 2: k_md requires the voxel size"),
        ("image,k_voxel2\n\nc.npy,1", "row 3: the image 'c.npy' does not exist"),
        ("image,k_voxel2\na.npy,-999", "row 2: k_voxel2 is -999"),
        ("image,k_voxel2\na.npy,", "row 2: k_voxel2 is empty"),
        ("image,k_voxel2\na.npy,<0.01", "row 2, column k_voxel2: '<0.01' is not a number"),
        ("image,k_voxel2,group\na.npy,1,", "row 2: the group is empty"),
        ("image,k_voxel2,Flow axis\na.npy,1,2", "flow_axis is not recognised"),
        ("image,k_md,voxel (um)\na.npy,1,2", "voxel_um is not recognised"),
        ("image,k_voxel2,axis\na.npy,1,z", "row 2: axis=z"),
    ],
)
def test_read_measurements_reports_file_and_row_of_error(read_csv_text, text, message):
    with pytest.raises(InputError, match=f"k.csv: .*{message}"):
        read_csv_text(text)


def test_check_group_overlap_accepts_only_disjoint_regions(read_csv_text, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((9, 9, 9), bool))
    template = "image;k_voxel2;group;region\na.npy;1;x;:5,:,:\na.npy;1;y;{start}:,:,:"

    check_group_overlap(read_csv_text(template.format(start=5)))
    with pytest.raises(InputError, match="groups x and y share voxels"):
        check_group_overlap(read_csv_text(template.format(start=4)))


def test_measured_sample_keeps_stored_repr():
    request = PermeabilityRequest(pore="0", voxel_size="5.0um", shape="2,3,4", axis=1)
    sample = MeasuredSample(Path("/a.raw"), request, "well", 0.5)
    assert repr(sample.to_stored_repr()) == (
        "Measured(path=PosixPath('/a.raw'), request=Request(pore='0', voxel_size='5.0um', "
        "shape=(2, 3, 4), dtype=None, dataset=None, region=None, axis=1), group='well', "
        "k_voxel2=0.5)"
    )
