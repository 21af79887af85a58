"""A corrupt or truncated file of any format gives a valid result, or an error that names it."""

import io
import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lithoflow import fracture, micrograph, porous, seismic, strata
from lithoflow.errors import InputError
from lithoflow.fracture.data.picks import read_picks as read_mineral_picks
from lithoflow.fracture.data.stages import read_stage_times
from lithoflow.io.tables.writer import write_table
from lithoflow.porous.data.measurements import read_measurements
from lithoflow.seismic.data.horizon_files import read_picks as read_horizon_picks
from lithoflow.seismic.synthetic import write_example
from lithoflow_jobs import recipes

pytestmark = pytest.mark.timeout(120)  # A reader must not hang.

PORES = np.random.default_rng(0).random((4, 5, 6)) < 0.5
LAYERS = pd.DataFrame({"hole_id": "007", "top_m": [0, 1.5], "base_m": [1.5, 4], "label": [*"AB"]})
GEF = """#GEFID= 1,1,0
#TESTID= A
#XYID= 31000, 155000, 463000
#ZID= 31000, 1.5
#MEASUREMENTVAR= 13, 0.1, m, predrilled
#COLUMNINFO= 1, m, length, 1
#COLUMNINFO= 2, MPa, cone, 2
#COLUMNVOID= 2, -9
#COLUMNSEPARATOR= ;
#EOH=
0.1;1.5
0.2;-9
0.3;2.5
"""
BRO = """<r><t><broId>A</broId><deliveredLocation><location srsName="EPSG::28992"><pos>1 2</pos>
</location></deliveredLocation><offset>1.5</offset><conePenetrometerSurvey><parameters>
<penetrationLength/><coneResistance/><localFriction/><porePressureU1/><porePressureU2/></parameters>
<cptResult><values>0.1,1.5,0.01,0,0;0.2,2.5,0.02,0,0;</values></cptResult>
</conePenetrometerSurvey></t></r>"""
AGS3 = """"**HOLE"
"*HOLE_ID","*HOLE_NATE","*HOLE_NATN"
"A","1","2"

"**GEOL"
"*HOLE_ID","*GEOL_TOP","*GEOL_BASE","*GEOL_GEOL"
"<UNITS>","m","m",""
"A","0","1.5","CL"
"<CONT>","","","AY"
"""
MHA = "NDims = 3\nDimSize = 6 5 4\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
CURVE = "Time (s);Stress (MPa);Strain (%)\n" + "".join(
    f"{step};{min(step, 100 - step)},5;{step / 100}\n" for step in range(60)
)


def serialise(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def write_segy(path):
    write_example(path.parent / "example", (6, 6, 24), 0)
    (path.parent / "example/survey.sgy").rename(path)


def write_ags4(path):
    strata.write_layers(path, strata.read(LAYERS), LAYERS)


def write_image(path):
    micrograph.write_micrograph(path, micrograph.Micrograph(np.eye(8, dtype="u1"), 2))


# Each reader returns a list of records, in the order in which the file holds them.


def read_planes(path):
    return porous.read(path, pore="true").tolist()


def read_traces(path):
    volume = seismic.open_survey(path).read()
    return [trace.tobytes() for trace in volume.reshape(-1, volume.shape[-1]) if trace.any()]


def read_horizon_rows(path):
    return pd.DataFrame(read_horizon_picks(path)).to_csv(header=False).splitlines()


def read_recipe_lines(path):
    recipes.load_recipe(str(path))
    return yaml.safe_dump(recipes.read_recipe_values(str(path), []), sort_keys=False).splitlines()


def read_layer_rows(path):
    layers = strata.clean(strata.read(path)).layers
    return layers[["hole_id", "top_m", "base_m", "label"]].to_csv(header=False).splitlines()


def read_sounding_rows(path):
    readings = strata.clean(strata.read(path)).readings
    return (
        readings.reindex(columns=["hole_id", "depth_m", "qc_mpa"]).to_csv(header=False).splitlines()
    )


FORMATS = {
    "a.npy": (serialise(np.save, PORES), read_planes),
    "a.npz": (
        serialise(np.savez_compressed, pore_bits=np.packbits(PORES), shape=PORES.shape),
        read_planes,
    ),
    "a.mha": (MHA.encode() + PORES.tobytes(), read_planes),
    "stack.tif": (serialise(tifffile.imwrite, PORES, photometric="minisblack"), read_planes),
    "image.tif": (write_image, lambda path: micrograph.read(path).pixels.tolist()),
    "plugs.csv": (
        "image,k_md,voxel_size_um,axis\n.,12.5,2,0\n.,7,2,1\n",
        lambda path: [sample.k_voxel2 for sample in read_measurements(path, {}, None)],
    ),
    "a.sgy": (write_segy, read_traces),
    "top.txt": ("inline xline time\n1 2 40.5\n1 3 44\n", read_horizon_rows),
    "a.gef": (GEF, read_sounding_rows),
    "a.xml": (BRO, read_sounding_rows),
    "old.ags": (AGS3, read_layer_rows),
    "new.ags": (write_ags4, read_layer_rows),
    "cone.csv": (
        "Hole;Depth (m);qc (MPa);label\n007;0,1;1,5;A\n007;0,2;2,5;A\n",
        read_sounding_rows,
    ),
    "layers.xlsx": (lambda path: write_table(path, LAYERS), read_layer_rows),
    "layers.parquet": (lambda path: write_table(path, LAYERS), read_layer_rows),
    "curve.csv": (CURVE, lambda path: fracture.read_curve(path).stress_mpa.tolist()),
    "stages.csv": (
        "stage,start_s\nI,0\nII,10\nIII,20\nIV,30\n",
        lambda path: [time_s for time_s in read_stage_times(path) if np.isfinite(time_s)],
    ),
    "points.csv": ("component,x,y,time_s\nquartz,1,2,0\nbiotite,3,4,0\n", read_mineral_picks),
    "a.yaml": (
        recipes.list_builtin_recipes()["porous/quick"].read_text(),
        read_recipe_lines,
    ),
}
SELF_DELIMITING_SUFFIXES = (".npy", ".npz", ".mha", ".xml", ".xlsx", ".parquet", ".tif")
CHECKSUMMED_SUFFIXES = (".npz", ".xlsx")
INSERTIONS = [
    b"", b"\0", b"\xff", b"\n", b'"', b",", b";", b"-", b" ", b"0", b"9" * 30, b"e999", b"nan",
]  # fmt: skip


@cache
def load_original(name):
    """Return the bytes of a format's valid file, and its records."""
    content, read_records = FORMATS[name]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, name)
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path.read_bytes(), read_records(path)


def try_reading(directory, name, content):
    """Return the records of a file, or None if an error that names it rejects it."""
    path = directory / name
    path.write_bytes(content)
    _, read_records = FORMATS[name]
    try:
        return read_records(path)
    except InputError as error:
        message = str(error)
    assert name in message
    return None


@pytest.mark.parametrize("name", FORMATS)
@given(seed=st.integers(0))
def test_corrupt_file_gives_result_or_input_error(tmp_path_factory, name, seed):
    original_content, expected = load_original(name)
    content = bytearray(original_content)
    rng = np.random.default_rng(seed)
    for offset in rng.integers(len(content), size=rng.integers(1, 4)):
        insertion = (
            INSERTIONS[rng.integers(len(INSERTIONS))] if rng.random() < 0.7 else rng.bytes(2)
        )
        replaced_count = rng.choice([0, len(insertion), len(insertion), 12])
        content[offset : offset + replaced_count] = insertion
    records = try_reading(tmp_path_factory.mktemp("corrupt"), name, content)
    if name.endswith(CHECKSUMMED_SUFFIXES):
        assert records in (None, expected)


@pytest.mark.parametrize(
    "name", [name for name in FORMATS if name.endswith(SELF_DELIMITING_SUFFIXES)]
)
def test_truncated_self_delimiting_file_is_complete_or_rejected(tmp_path, name):
    content, expected = load_original(name)
    for length in np.linspace(0, len(content) - 1, 12, dtype=int):
        assert try_reading(tmp_path, name, content[:length]) in (None, expected), length


@pytest.mark.parametrize(
    "name", [name for name in FORMATS if not name.endswith(SELF_DELIMITING_SUFFIXES)]
)
def test_truncated_sequence_of_records_is_prefix_or_rejected(tmp_path, name):
    """These formats do not state their length. Only a record that is itself cut may differ."""
    content, expected = load_original(name)
    assert expected
    spaced_lengths = np.linspace(0, len(content) - 1, 12, dtype=int).tolist()
    line_ends = [match.end() for match in re.finditer(b"\n", content)][-4:]
    for length in spaced_lengths + line_ends:
        records = try_reading(tmp_path, name, content[:length])
        if records is None:
            continue
        assert len(records) <= len(expected), length
        # In old.ags, the last line continues the last record.
        is_last_record_complete = content[:length].endswith(b"\n") and name != "old.ags"
        complete_records = records if is_last_record_complete else records[:-1]
        assert complete_records == expected[: len(complete_records)], length
