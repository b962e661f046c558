"""Whether an alignment can be believed."""

from dataclasses import replace

import numpy as np

from bids_app.preproc.alignment import SPACINGS_MM, Aligner
from bids_app.preproc.scan import Scan
from bids_app.preproc.stages import Overlay, implausible

_SURE = 1.8  # a distinctness below this starts a search
_PLAUSIBLE = 1.35
_MIRROR_MARGIN = 1.05
_SIGN_MARGIN = 1.01


def is_doubtful(aligner: Aligner, scan: Scan, pose: np.ndarray) -> bool:
    return aligner.distinctness(scan, pose) < _SURE


def require_plausible(aligner: Aligner, scan: Scan, pose: np.ndarray, what: str) -> None:
    """Stop unless an EPI fits the T1w, better than its mirror image and with its field's sign."""
    # The specific faults come first, since each can also spoil the match.
    _require_handedness(aligner, scan, pose, what)
    _require_sign(aligner, scan, pose, what)
    require_match(aligner, scan, pose, what)


def require_match(aligner: Aligner, scan: Scan, pose: np.ndarray, what: str) -> None:
    distinctness = aligner.distinctness(scan, pose)
    if not distinctness >= _PLAUSIBLE:
        raise implausible(
            f"No plausible alignment of the {what} was found: the best fits {distinctness:.2f} "
            f"times as well as positions beside it, and at least {_PLAUSIBLE} is needed.",
            "Check that it shows the same person as the T1w, and that its header has the right "
            "orientation. Otherwise leave it out with a filter file.",
            _overlay(aligner, scan, pose, what),
        )


def mirror_scores(aligner: Aligner, scan: Scan, pose: np.ndarray) -> tuple[float, float]:
    """The best scores as the header has it, and with left and right exchanged."""
    affine = aligner.target.anatomy.warp.affine
    # Reflect in the head's own midline, without the shear that the affine would bring.
    normal = np.linalg.inv(affine)[0, :3]
    normal /= np.linalg.norm(normal)
    reflection = np.eye(4)
    reflection[:3, :3] -= 2 * np.outer(normal, normal)
    reflection[:3, 3] = 2 * normal * (normal @ affine[:3, 3])
    return _refitted(aligner, scan, pose, 1), _refitted(aligner, scan, pose @ reflection, 0)


def sign_scores(aligner: Aligner, scan: Scan, pose: np.ndarray) -> tuple[float, float, float]:
    """The best scores with the declared sign, with no correction and with the opposite sign."""
    assert scan.encoding is not None
    opposite = replace(scan, encoding=scan.encoding.reversed())
    declared, none, other = (
        _refitted(aligner, each, pose, 0) for each in (scan, scan.uncorrected(), opposite)
    )
    return declared, none, other


def _refitted(aligner: Aligner, scan: Scan, pose: np.ndarray, first_level: int) -> float:
    fitted = aligner.fit(scan, pose, SPACINGS_MM[first_level:2])
    return aligner.score(scan, fitted, SPACINGS_MM[1])


def _require_handedness(aligner: Aligner, scan: Scan, pose: np.ndarray, what: str) -> None:
    declared, mirrored = mirror_scores(aligner, scan, pose)
    if mirrored > _MIRROR_MARGIN * declared:
        raise implausible(
            f"The {what} fits the T1w better with left and right exchanged: it scores "
            f"{mirrored:.3f} mirrored and {declared:.3f} as its header has it.",
            "One of the two headers is mirrored. Convert both scans again from DICOM.",
            _overlay(aligner, scan, pose, what),
        )


def _require_sign(aligner: Aligner, scan: Scan, pose: np.ndarray, what: str) -> None:
    if scan.field is None or scan.encoding is None:
        return
    declared, none, opposite = sign_scores(aligner, scan, pose)
    if max(none, opposite) > _SIGN_MARGIN * declared:
        raise implausible(
            f"Distortion correction worsens the fit of the {what} to the T1w. The cost (lower is "
            f"better) is {-declared:.3f} with the declared direction {scan.encoding.direction}, "
            f"{-opposite:.3f} with {scan.encoding.reversed().direction}, and {-none:.3f} with no "
            "correction.",
            "Check PhaseEncodingDirection, TotalReadoutTime and the order of the fieldmap's "
            "echoes. To go without the correction, use --ignore fieldmaps.",
            _overlay(aligner, scan, pose, what),
        )


def _overlay(aligner: Aligner, scan: Scan, pose: np.ndarray, what: str) -> Overlay:
    anatomy = aligner.target.anatomy
    inside = anatomy.brain.data > 0.5
    data = np.zeros(inside.shape, np.float32)
    data[inside] = scan.corrected_at(anatomy.brain.points(inside), pose)
    return Overlay(anatomy.brain.holding(data), anatomy.stripped, f"The {what} on the T1w")
