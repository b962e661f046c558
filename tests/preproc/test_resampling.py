import nitransforms
import numpy as np
import pytest
from nitransforms.resampling import apply

from bids_app import preproc
from bids_app.preproc.volume import Volume, transform


def test_missing_stays_missing_and_is_never_mixed_in():
    native = np.full((4, 4, 4), 7.0)
    native[:, :, 3] = np.nan
    depths = np.array([-0.6, -0.4, 2.0, 2.4, 2.6, 3.6])
    voxels = np.column_stack([np.full(6, 1.3), np.full(6, 2.9), depths])
    sampled = preproc.Sampler.at(voxels, native.shape)(native)
    np.testing.assert_allclose(sampled, [np.nan, 7, 7, 7, np.nan, np.nan], rtol=1e-6)


@pytest.mark.parametrize("resolution_mm", [1, 2])
def test_a_map_of_positions_lands_on_those_template_positions(person, resolution_mm):
    geometry = person.geometry
    sampler = geometry.grid_sampler(person.atlas, resolution_mm)
    result = Volume(sampler(np.indices(geometry.mask.shape)[1]), sampler.affine)
    known = np.isfinite(result.data)
    assert sampler.affine[0, 0] == resolution_mm
    assert (
        0.15
        < known.sum() / preproc.template_grid(person.atlas, resolution_mm).get_fdata().sum()
        < 0.5
    )
    expected = person.truth.true_voxels(result.points(known)[::200])[:, 1]
    assert np.median(np.abs(result.data[known][::200] - expected)) < 0.3


def test_nitransforms_applies_the_written_warps(person, tmp_path):
    anatomy, points = person.anatomy, np.vstack(person.nuclei)
    preproc.write_warp_to_template(tmp_path / "to_template.nii.gz", anatomy)
    preproc.write_warp_to_t1w(tmp_path / "to_t1w.nii.gz", anatomy)
    there, back = (
        nitransforms.nonlinear.load(tmp_path / f"to_{space}.nii.gz", fmt="itk")
        for space in ("template", "t1w")
    )
    in_t1w = anatomy.t1w_points(points)
    np.testing.assert_allclose(there.map(points), in_t1w, atol=0.05)
    np.testing.assert_allclose(back.map(in_t1w), points, atol=0.1)


def test_nitransforms_applies_the_written_affine(person, tmp_path):
    geometry, head = person.geometry, person.anatomy.head
    preproc.write_affine(tmp_path / "xfm.txt", geometry.t1w_to_run)
    xfm = nitransforms.linear.load(tmp_path / "xfm.txt", fmt="itk")
    reference = geometry.corrected_reference
    theirs = apply(xfm, reference, reference=head.image(), order=1).get_fdata().ravel()
    seen = transform(geometry.t1w_to_run, head.points())
    inner = Volume.of(reference).contains(seen, 1)
    np.testing.assert_allclose(theirs[inner], Volume.of(reference).at(seen[inner]), atol=1)
