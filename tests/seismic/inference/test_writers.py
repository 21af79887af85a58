import numpy as np
import pytest
import segyio
from numpy.testing import assert_array_equal

from lithoflow.seismic import Survey, open_survey
from lithoflow.seismic.inference.writers import SurveyWriter, plan_output_paths
from lithoflow.seismic.models.model import Facies


def write_facies(survey, facies, classes, output, horizon_format="lines"):
    """Write a prediction of the whole survey as one block."""
    (paths,) = plan_output_paths(output, [survey], is_section_directory=False)
    writer = SurveyWriter(survey, output.parent, paths, classes)
    writer.write_block(survey.full_block, facies)
    writer.write_horizons(horizon_format)


@pytest.mark.parametrize("horizon_format", ["lines", "xyz", "charisma"])
def test_written_classes_and_horizons_round_trip_as_labels(
    read_example_labels, seismic_example_directory, tmp_path, horizon_format
):
    survey = open_survey(seismic_example_directory / "survey.sgy")
    layer_tops = np.random.default_rng(0).integers(2, 9, (70, 90, 4, 1)).cumsum(axis=2)
    classes = (np.arange(64) >= layer_tops).sum(axis=2, dtype=np.int16)
    classes[5:] = -1
    classes[:, 80:] = -1
    output = tmp_path / "out"
    facies = Facies(classes, np.zeros(classes.shape, np.float16))
    write_facies(survey, facies, range(5), output, horizon_format)

    # Horizons must be ordered by depth, and not by file name.
    (output / "horizons/top_1.txt").rename(output / "horizons/z.txt")
    assert_array_equal(read_example_labels(output / "classes.sgy"), classes)
    assert_array_equal(read_example_labels(output / "horizons"), classes)


@pytest.mark.parametrize("name", ["f3", "f3-lsb", "Format1msb", "f3-crossline-sorted"])
def test_segy_output_preserves_every_header(public_data, tmp_path, name):
    survey = open_survey(public_data / f"seismic/segy/{name}.sgy")
    classes = np.random.default_rng(0).integers(0, 3, survey.shape, np.int16)
    entropy = classes / 4
    write_facies(survey, Facies(classes, entropy), range(3), tmp_path / "a.sgy")

    options = {"ignore_geometry": True, "endian": "little" if "lsb" in name else "big"}
    any_format = {segyio.BinField.Format: 0}
    for path, expected in (tmp_path / "a.sgy", classes), (tmp_path / "a_entropy.sgy", entropy):
        assert_array_equal(open_survey(path).read(), expected)
        with segyio.open(survey.path, **options) as source, segyio.open(path, **options) as output:
            assert list(map(dict, output.header)) == list(map(dict, source.header))
            assert output.text[0] == source.text[0]
            assert dict(output.bin) | any_format == dict(source.bin) | any_format


def test_enclosed_class_gets_top_and_base_horizons(tmp_path):
    classes = np.int16([[[0, 0, 5, 5, 0, 1], [-1, 0, 0, 0, 1, 1]]])
    write_facies(Survey.from_array(classes), Facies(classes, classes), [0, 1, 5], tmp_path / "a")

    picks = {
        path.stem: np.loadtxt(path, ndmin=2).tolist() for path in tmp_path.glob("a/horizons/*")
    }
    assert picks == {"top_5": [[0, 0, 2]], "base_5": [[0, 0, 4]], "top_1": [[0, 0, 5], [0, 1, 4]]}
