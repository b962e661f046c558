"""What a paper would say about preprocessing."""

from bids_app.preproc.settings import PreprocSettings


def methods_text(settings: PreprocSettings) -> str:
    refinement = ""
    if settings.boundary_based:
        refinement = ", and then by the white matter's boundary (Greve and Fischl, 2009)"
    return (
        "The brain was extracted from the T1w with deepbet (Fisch et al., 2024), and its bias "
        "field and tissues were estimated with a partial-volume model and the template's priors. "
        "The T1w was registered to the template by an affine and a "
        "cosine-basis warp that maximised local correlation, and the warp was refined around the "
        "brainstem and at the walls of the fourth ventricle. Atlas regions in the brainstem were "
        "kept out of each participant's cerebrospinal fluid (CSF). "
        "Each run was registered rigidly to the T1w, through "
        "the whole-brain EPI and with the fieldmap's distortion applied where those existed. The "
        "fit was judged by how well one image predicted the other within small patches"
        f"{refinement}. Head motion was estimated against the mean of the run's early "
        "steady-state volumes, and motion and distortion were corrected in one cubic B-spline "
        "interpolation on the run's own grid, with no interpolation in time. "
        "Volumes that were blank, of "
        "abnormal brightness, incomplete or could not be aligned were left out, as were voxels "
        "that were saturated, often missing or without signal (a temporal signal-to-noise ratio "
        "under 4)."
    )
