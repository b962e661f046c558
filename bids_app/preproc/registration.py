"""From a run to the T1w, through the session's whole-brain EPI when there is one."""

from dataclasses import dataclass, replace

import numpy as np
from nibabel.affines import from_matvec

from behaviour.problems import refuse
from bids_app.atlas import Atlas
from bids_app.preproc import checks, linear
from bids_app.preproc.alignment import Aligner, Target
from bids_app.preproc.anatomy import Anatomy
from bids_app.preproc.encoding import Encoding
from bids_app.preproc.fieldmap import Field, filled
from bids_app.preproc.geometry import RunGeometry, run_geometry
from bids_app.preproc.motion import choose_reference
from bids_app.preproc.scan import HeadField, Scan
from bids_app.preproc.stages import Stage
from bids_app.preproc.volume import Image, Volume

_FIELD_MARGIN_MM = 16
_LEAST_FIELD_COVERAGE = 0.9


@dataclass(frozen=True)
class Session:
    """A whole-brain EPI, and the pose that takes T1w points to it."""

    scan: Scan
    pose: np.ndarray
    stages: tuple[Stage, ...]
    notes: tuple[str, ...]


@dataclass
class _Record:
    """What the stages of one registration have to report."""

    anatomy: Anatomy
    stages: list[Stage]
    notes: list[str]

    def align(
        self,
        scan: Scan,
        start: np.ndarray,
        what: str,
        via: tuple[Scan, np.ndarray, str] | None = None,
    ) -> tuple[Aligner, np.ndarray]:
        """Fit from `start`, search if the fit is doubtful, and stop if it stays implausible."""
        aligner = Aligner(Target(self.anatomy, via and via[:2]), scan.volume)
        name = f"{what} to {via[2] if via else 'T1w'}"
        pose = aligner.fit(scan, start)
        if checks.is_doubtful(aligner, scan, pose):
            found = aligner.search(scan, start)
            elsewhere = linear.distance_mm(pose, found, aligner.points(found)) > 2
            if elsewhere and aligner.evidence(scan, found) > aligner.evidence(scan, pose):
                pose = found
                self.notes.append(
                    f"The headers were too poor a start for the stage '{name}'; "
                    "a search over other starts found the alignment."
                )
        moved_mm = linear.distance_mm(start, pose, aligner.points(pose))
        scores = aligner.score(scan, start), aligner.score(scan, pose)
        self.stages.append(Stage(name[0].upper() + name[1:], *scores, moved_mm))
        return aligner, pose

    def place(self, field: Field, start: np.ndarray) -> tuple[HeadField, np.ndarray]:
        """The field inside the brain, extended beyond it, in T1w space; and the fieldmap's pose."""
        scan = Scan(field.magnitude)
        aligner, pose = self.align(scan, start, "fieldmap")
        checks.require_match(aligner, scan, pose, "fieldmap's magnitude image")
        hz, weight = (
            Volume(volume.data, np.linalg.solve(pose, volume.affine))
            for volume in (field.hz, field.weight)
        )
        if field.noisy:
            # The scalp's fat has another frequency, and must not leak into the brain.
            trusted = weight.data * (self.anatomy.brain.onto(hz).data > 0.5)
            margin = np.ceil(_FIELD_MARGIN_MM / hz.voxel_mm).astype(int)
            widths = [(n, n) for n in margin]
            wider = Volume(np.pad(hz.data, widths), hz.affine @ from_matvec(np.eye(3), -margin))
            hz = filled(wider, np.pad(trusted, widths), max(2.5, 0.75 * hz.resolution_mm))
        self.notes.extend(field.notes)
        return HeadField(hz, weight), pose

    def scan(
        self, image: Image, encoding: Encoding | None, field: Field | None, start: np.ndarray
    ) -> tuple[Scan, np.ndarray]:
        """An EPI with its field, and a first guess at its pose."""
        volume = Volume.of(choose_reference(image))
        if field is None:
            return Scan(volume), start
        if encoding is None:
            raise refuse(
                "The EPI has a fieldmap, but no PhaseEncodingDirection or TotalReadoutTime.",
                "Add both to its sidecar, or use --ignore fieldmaps.",
            )
        placed, pose = self.place(field, start)
        return Scan(volume, encoding, placed), pose


def register_session(
    epi: Image, encoding: Encoding | None, anatomy: Anatomy, field: Field | None = None
) -> Session:
    """Register a whole-brain EPI to the T1w, for the session's slabs to go through."""
    record = _Record(anatomy, [], [])
    scan, start = record.scan(epi, encoding, field, np.eye(4))
    aligner, pose = record.align(scan, start, "whole-brain EPI")
    checks.require_plausible(aligner, scan, pose, "whole-brain EPI")
    return Session(scan, pose, tuple(record.stages), tuple(record.notes))


def register_run(
    reference: Image,
    encoding: Encoding | None,
    anatomy: Anatomy,
    atlas: Atlas,
    session: Session | None = None,
    field: Field | None = None,
    sbref: Image | None = None,
) -> RunGeometry:
    """Register a run's reference volume, and lay the anatomy's masks on its grid.

    A single-band reference, with its better contrast, stands in for the run when it is given.
    """
    record = _Record(anatomy, [], [])
    run, start = record.scan(reference, encoding, field, session.pose if session else np.eye(4))
    scan = run if sbref is None else replace(run, volume=Volume.of(choose_reference(sbref)))
    what = "run" if sbref is None else "single-band reference"
    if session is None:
        record.notes.append(
            "There is no whole-brain EPI: the run was registered to the T1w directly."
        )
        aligner, pose = record.align(scan, start, what)
    else:
        _, pose = record.align(
            scan, session.pose, what, (session.scan, session.pose, "whole-brain EPI")
        )
        aligner = Aligner(Target(anatomy), scan.volume)
        if (session.scan.field is None) != (field is None):
            aligner, pose = record.align(scan, pose, what)
    checks.require_plausible(aligner, scan, pose, what)
    if sbref is not None:
        aligner, pose = record.align(run, pose, "run", (scan, pose, what))
        checks.require_match(aligner, run, pose, "run")

    if field is None:
        record.notes.append("There is no fieldmap: the run's distortion was not corrected.")
    return run_geometry(
        run,
        pose,
        session and session.pose,
        anatomy,
        atlas,
        tuple(record.stages),
        tuple(record.notes),
    )
