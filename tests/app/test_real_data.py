"""A real 3T localiser, with plain conditions and no fieldmap, recording or whole-brain EPI."""

import nibabel as nib
import numpy as np


def test_places_activate_the_parahippocampal_gyri(command, shared_data, tmp_path):
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text('[glm.contrasts]\nplaces = "house + scene - face - body"\n')
    dataset, cache = (
        shared_data / "bids" / "studyforrest",
        {"VOI7T_DATA": str(shared_data / "atlas")},
    )
    done = command(
        "voi7t", dataset, out, "participant", "--config", study, "--nprocs", "1", env=cache
    )

    (path,) = out.glob("sub-02/func/*_space-MNI152NLin2009cAsym_*_contrast-places_stat-z_*")
    image = nib.load(path)
    points = nib.affines.apply_affine(image.affine, np.indices(image.shape).reshape(3, -1).T)
    for x in (-28, 28):
        near = np.linalg.norm(points - (x, -45, -8), axis=1) <= 10
        assert image.get_fdata().ravel()[near].max() > 5

    sidecar = (out / "sub-02" / "func" / "sub-02_task-oneback_statmap.json").read_text()
    for said in (done.stderr, sidecar, (out / "sub-02.html").read_text()):
        assert "no fieldmap" in said
        assert "no pulse recording" in said

    command("voi7t", dataset, out, "group", "--nprocs", "1", env=cache)
    assert "places" in (out / "group" / "task-oneback_rois.tsv").read_text()
