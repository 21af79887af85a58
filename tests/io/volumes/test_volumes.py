import re
import shutil
import tracemalloc
import zlib
from functools import partial

import h5py
import hdf5storage
import netCDF4
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.io.volumes import VolumeLayout, read_volume, write_volume

VOLUME = np.arange(5 * 6 * 7, dtype=np.uint8).reshape(5, 6, 7)  # a value gives its position


def write_tiff_pages(path):
    for plane in VOLUME:
        tifffile.imwrite(path, plane, append=True)


def write_with_pillow(path, volume=VOLUME, **options):
    first, *others = (Image.fromarray(plane) for plane in volume)
    first.save(path, save_all=True, append_images=others, **options)


def write_hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("entry/data", data=VOLUME, **options)
        file["entry/voxel_size"] = [1.0, 1.0, 1.0]


def write_netcdf(path, file_type="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=file_type) as file:
        for name, size in zip("tzyx", (1, *VOLUME.shape), strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f4", name)[:] = range(size)
        file.createVariable("segmented", "i2", tuple("tzyx"))[:] = VOLUME[None]


def write_metaimage(path, data, *lines, file_type="MET_UCHAR"):
    is_local = path.suffix == ".mha"
    header = [
        "ObjectType = Image",
        "NDims = 3",
        "DimSize = 7 6 5",
        f"ElementType = {file_type}",
        *lines,
    ]
    header.append(f"ElementDataFile = {'LOCAL' if is_local else 'the data.raw'}\n")
    path.write_bytes("\r\n".join(header).encode() + (data if is_local else b""))
    path.with_name("the data.raw").write_bytes(data)


def write_slices(directory, name="{}.tif", volume=VOLUME):
    directory.mkdir(exist_ok=True)
    for number, plane in enumerate(volume, 8):  # 10 comes before 8 as text
        Image.fromarray(plane).save(directory / name.format(number))


WRITERS = {
    "fortran.npz": lambda path: np.savez_compressed(path, np.asfortranarray(VOLUME)),
    "one_page.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True, truncate=True),
    "plain.h5": write_hdf5,
    "chunked.hdf5": lambda path: write_hdf5(path, compression="gzip"),
    "time.nc": write_netcdf,
    "v5.mat": lambda path: savemat(path, {"A": VOLUME, "size": 5.0}, do_compression=True),
    "v7_3.mat": lambda path: hdf5storage.savemat(str(path), {"A": VOLUME}),
    "plain.mhd": lambda path: write_metaimage(
        path, VOLUME.tobytes(), "ElementSpacing = 2.5 2.5 2.5"
    ),
    "skip.mhd": lambda path: write_metaimage(path, b"head" + VOLUME.tobytes(), "HeaderSize = -1"),
    "big_endian.mha": lambda path: write_metaimage(
        path,
        VOLUME.astype(">u2").tobytes(),
        "BinaryDataByteOrderMSB = True",
        file_type="MET_USHORT",
    ),
    "packed.mha": lambda path: write_metaimage(
        path, zlib.compress(VOLUME), "CompressedData = True"
    ),
    "plain.npy": lambda path: np.save(path, VOLUME),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VOLUME)),
    "with_extras.npz": lambda path: np.savez(path, scan=VOLUME, voxel_um=5.0),
    "plain.tif": lambda path: tifffile.imwrite(path, VOLUME),
    "UPPER.TIFF": lambda path: tifffile.imwrite(path, VOLUME, bigtiff=True, byteorder=">"),
    "imagej.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True),
    "pages.tif": write_tiff_pages,
    "pillow.tif": write_with_pillow,
    "lzw.tif": lambda path: write_with_pillow(path, compression="tiff_lzw"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_volume_by_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert np.array_equal(read_volume(tmp_path / name), VOLUME)
    assert np.array_equal(read_volume(tmp_path / name, region="1:4,2:,:3"), VOLUME[1:4, 2:, :3])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.tif", "a.h5", "a.raw", "slices"])
def test_region_read_has_bounded_memory(tmp_path, name):
    path = tmp_path / name
    volume = np.zeros((100, 200, 200), np.uint8)
    if name == "a.h5":
        with h5py.File(path, "w") as file:
            file["data"] = volume
    elif name == "slices":
        write_slices(path, volume=volume)
    elif name == "a.raw":
        volume.tofile(path)
    else:
        write_volume(path, volume)
    read = partial(read_volume, path, VolumeLayout(shape=volume.shape), "2:6,:9,:9")
    read()  # for the imports
    tracemalloc.start()
    assert read().shape == (4, 9, 9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < volume.nbytes / 2


@pytest.mark.parametrize("name", ["{}.tif", "Rock 2_rec{:04}.PNG", "s{}_v1.bmp"])
def test_slices_are_stacked_by_number(tmp_path, name):
    write_slices(tmp_path, name)
    (tmp_path / "._8.tif").write_text("left by macOS")
    (tmp_path / "scan.log").write_text("left by the scanner")
    Image.new("L", (2, 2)).save(tmp_path / "preview.bmp")
    assert np.array_equal(read_volume(tmp_path), VOLUME)


def test_palette_slices_keep_grey_levels(tmp_path):
    for number, plane in enumerate(VOLUME):
        shades, indices = np.unique(plane, return_inverse=True)
        image = Image.fromarray(indices.astype(np.uint8))
        image.putpalette(shades.repeat(3).tolist())
        image.save(tmp_path / f"{number}.png")
    assert np.array_equal(read_volume(tmp_path), VOLUME)


def test_grey_slices_saved_as_colour_are_read_as_grey(tmp_path):
    write_slices(tmp_path, "{}.png", VOLUME[..., None].repeat(3, axis=3))
    assert np.array_equal(read_volume(tmp_path), VOLUME)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.unlink(), "11.tif follows 9.tif"),
        (lambda path: Image.new("L", (3, 3)).save(path), r"10.tif is \(3, 3\)"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "truncated.*10.tif"),
        (lambda path: shutil.copy(path, path.with_name("010.tif")), "missing or repeated"),
        (lambda path: shutil.copy(path, path.with_name("10 copy.tif")), "10 copy.tif is not named"),
    ],
)
def test_invalid_slice_error_names_file(tmp_path, corrupt, message):
    write_slices(tmp_path)
    corrupt(tmp_path / "10.tif")
    with pytest.raises(InputError, match=message):
        read_volume(tmp_path)


def test_raw_size_is_checked_against_shape_and_dtype(tmp_path):
    path = tmp_path / "scan.dat"
    VOLUME.astype("<u2").tofile(path)
    assert np.array_equal(read_volume(path, VolumeLayout((5, 6, 7), "uint16")), VOLUME)
    with pytest.raises(InputError, match=r"420 bytes.*of uint8 needs 210\. uint16 would fit"):
        read_volume(path, VolumeLayout((5, 6, 7)))


@pytest.mark.parametrize("permuted_shape", [(50, 40, 30), (30, 50, 40), (40, 30, 50)])
def test_raw_rejects_permuted_shape(tmp_path, permuted_shape):
    rock = generate_blobs((30, 40, 50), 0.3, 2)
    rock.tofile(tmp_path / "a.raw")
    assert np.array_equal(read_volume(tmp_path / "a.raw", VolumeLayout(rock.shape)), rock)
    with pytest.raises(InputError, match="--shape 30,40,50"):
        read_volume(tmp_path / "a.raw", VolumeLayout(permuted_shape))


def test_external_file_references_are_rejected(tmp_path):
    private = tmp_path / "private.bin"
    VOLUME.tofile(private)
    upload = tmp_path / "upload"
    upload.mkdir()
    with h5py.File(upload / "a.h5", "w") as file:
        file.create_dataset("data", VOLUME.shape, "u1", external=[(str(private), 0, 210)])
    with pytest.raises(InputError, match="not followed"):
        read_volume(upload / "a.h5")
    for name in private, "../private.bin":
        header = f"NDims = 3\nDimSize = 7 6 5\nElementType = MET_UCHAR\nElementDataFile = {name}"
        (upload / "a.mhd").write_text(header)
        with pytest.raises(InputError, match="beside the header"):
            read_volume(upload / "a.mhd")


def test_dataset_selects_array_by_name(tmp_path):
    np.savez(tmp_path / "a.npz", grey=VOLUME, labels=VOLUME % 2)
    assert np.array_equal(
        read_volume(tmp_path / "a.npz", VolumeLayout(dataset="labels")), VOLUME % 2
    )


@pytest.mark.parametrize("region", ["0:6,:,:", "3:3,:,:", "1:2", "-2:,:,:"])
def test_invalid_region_is_rejected(tmp_path, region):
    np.save(tmp_path / "a.npy", VOLUME)
    with pytest.raises(InputError, match="The region"):
        read_volume(tmp_path / "a.npy", region=region)


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_is_never_read_as_shorter_stack(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    content = path.read_bytes()
    for length in range(0, len(content), max(len(content) // 150, 1)):
        path.write_bytes(content[:length])
        try:
            volume = read_volume(path)
        except InputError as error:
            assert re.search("truncated|beside the header", str(error)), length  # noqa: PT017
        else:
            assert np.array_equal(volume, VOLUME), length


@pytest.mark.parametrize("suffix", ["npy", "npz", "tif"])
@pytest.mark.parametrize("shape", [(3, 6, 7), (5, 6, 3)])
def test_boolean_volume_round_trip(tmp_path, suffix, shape):
    pore = np.random.default_rng(0).random(shape) < 0.5
    write_volume(tmp_path / f"a.{suffix}", pore)
    read = read_volume(tmp_path / f"a.{suffix}")
    assert read.dtype == bool
    assert np.array_equal(read, pore)


def test_bilevel_tiff_is_read_as_uint8(tmp_path):
    write_with_pillow(tmp_path / "bilevel.tif", VOLUME > 99)
    assert read_volume(tmp_path / "bilevel.tif").dtype == np.uint8


def test_packed_bits_are_unpacked(tmp_path):
    np.savez(tmp_path / "a.npz", pore_bits=np.packbits(VOLUME > 99), shape=VOLUME.shape)
    assert np.array_equal(read_volume(tmp_path / "a.npz"), VOLUME > 99)
    assert np.array_equal(read_volume(tmp_path / "a.npz", region="1:4,:,:"), VOLUME[1:4] > 99)


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(tmp_path, save):
    class PickleProbe:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    path = tmp_path / ("a.npy" if save is np.save else "a.npz")
    save(path, np.full((2, 2, 2), PickleProbe()))
    with pytest.raises(InputError):
        read_volume(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("none.npy", lambda path: None, "no such file"),
        ("a.raw", VOLUME.tofile, "Give --shape"),
        ("flat.npy", lambda path: np.save(path, VOLUME[0]), "2-D"),
        ("old.nc", lambda path: write_netcdf(path, "NETCDF3_CLASSIC"), "classic NetCDF"),
        (
            "a.mha",
            lambda path: write_metaimage(path, b"", "ElementSpacing = 1 1 2"),
            "cubic voxels",
        ),
        (
            "ij.tif",
            partial(
                tifffile.imwrite,
                data=VOLUME,
                imagej=True,
                resolution=(0.2, 0.2),
                metadata={"spacing": 15, "axes": "ZYX"},
            ),
            "5 x 5 x 15",
        ),
        ("a.xyz", lambda path: path.touch(), "not a supported volume format"),
        ("two.npz", lambda path: np.savez(path, a=VOLUME, b=VOLUME), r"a \(5, 6, 7\), b"),
        (
            "rgb.tif",
            lambda path: tifffile.imwrite(path, VOLUME[..., :3], photometric="rgb"),
            "colour",
        ),
    ],
)
def test_invalid_file_error_names_file_and_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_volume(tmp_path / name)
