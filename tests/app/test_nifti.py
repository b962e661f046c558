import errno
import gzip

import nibabel as nib
import numpy as np
import pytest

from behaviour.problems import InputError
from bids_app.nifti import (
    inspect_image,
    load_image,
    open_series,
    orientation_note,
    save_image,
    save_series,
)

DATA = np.random.default_rng(0).normal(100, 20, (5, 6, 7)).astype(np.float32)
AFFINE = np.array([[-2.0, 0, 0, 9], [0, 2, 0, -4], [0, 0, 3, 1], [0, 0, 0, 1]])


def written(tmp_path, qform, sform, name="image.nii.gz"):
    image = nib.Nifti1Image(DATA, None)
    image.set_qform(qform, int(qform is not None))
    image.set_sform(sform, int(sform is not None))
    image.to_filename(tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nibabel_reads_what_we_write(tmp_path, name):
    save_image(tmp_path / name, nib.Nifti1Image(DATA, AFFINE))
    image = nib.load(tmp_path / name)
    np.testing.assert_array_equal(image.dataobj, DATA)
    np.testing.assert_array_equal(image.affine, AFFINE)
    volumes = [np.full(DATA.shape, t, np.int16) for t in range(3)]
    save_series(tmp_path / name, iter(volumes), (*DATA.shape, 3), AFFINE, 1.5)
    series = nib.load(tmp_path / name)
    np.testing.assert_array_equal(series.dataobj, np.stack(volumes, -1))
    assert series.header.get_zooms()[3] == 1.5


def test_scaled_big_endian_integers_are_read_as_nibabel_reads_them(tmp_path):
    image = nib.Nifti1Image(DATA, AFFINE, nib.Nifti1Header(endianness=">"), dtype=np.int16)
    image.to_filename(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(load_image(tmp_path / "a.nii.gz").dataobj, DATA, atol=0.01)


def test_differing_forms_resolve_to_the_sform_with_a_note(tmp_path):
    moved = AFFINE + np.outer([1, 0, 0, 0], [0, 0, 0, 5])
    header, affine = inspect_image(written(tmp_path, AFFINE, moved))
    np.testing.assert_array_equal(affine, moved)
    assert "5.0 mm" in orientation_note(header)
    header, affine = inspect_image(written(tmp_path, AFFINE, None))
    np.testing.assert_array_equal(affine, AFFINE)
    assert orientation_note(header) is None


@pytest.mark.parametrize(
    ("qform", "sform", "words"),
    [(None, None, "neither"), (AFFINE, AFFINE @ np.diag([-1, 1, 1, 1]), "handedness")],
)
def test_an_image_whose_left_is_unknown_is_refused(tmp_path, qform, sform, words):
    with pytest.raises(InputError, match=words):
        inspect_image(written(tmp_path, qform, sform))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kept", [0, 30, -60])
def test_a_file_that_is_cut_short_is_refused_from_its_header(tmp_path, name, kept):
    path = written(tmp_path, AFFINE, AFFINE, name)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="cut short"):
        inspect_image(path)


def test_gzip_in_several_members_is_whole(tmp_path):
    raw = written(tmp_path, AFFINE, AFFINE, "a.nii").read_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(raw[:500]) + gzip.compress(raw[500:]))
    np.testing.assert_array_equal(load_image(tmp_path / "a.nii.gz").dataobj, DATA)


def test_an_image_past_the_size_limit_is_refused_unread(tmp_path):
    header = nib.Nifti1Image(DATA, AFFINE).header
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(8))
    with pytest.raises(InputError, match="limit"):
        inspect_image(tmp_path / "a.nii")


def test_a_flipped_bit_that_still_decompresses_is_caught(tmp_path):
    image = nib.Nifti1Image(np.tile(DATA, (9, 9, 9)), AFFINE)
    damaged = bytearray(gzip.compress(image.to_bytes(), compresslevel=0))
    damaged[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        load_image(tmp_path / "a.nii.gz")


def test_a_full_disk_is_not_blamed_on_the_image_being_read(tmp_path):
    with (
        pytest.raises(OSError, match="No space"),
        open_series(written(tmp_path, AFFINE, AFFINE), None),
    ):
        raise OSError(errno.ENOSPC, "No space left")
