"""Transforms in the ITK formats that ANTs and nitransforms apply."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from nitransforms.io.itk import ITKLinearTransform

from behaviour.atomic import replacing
from bids_app.nifti import save_volumes
from bids_app.preproc.anatomy import Anatomy
from bids_app.preproc.volume import Image, Volume

_RAS_TO_LPS = np.array([-1, -1, 1], np.float32)
_GRID_MM = 1.5


def write_affine(path: Path, fixed_to_moving: np.ndarray) -> None:
    """A text transform that resamples the moving image onto the fixed one."""
    with replacing(path) as partial:
        partial.write_text(ITKLinearTransform.from_ras(fixed_to_moving).to_string())


def write_warp_to_template(path: Path, anatomy: Anatomy) -> None:
    """The field that resamples an image in T1w space onto the template, affine included."""
    _write_field(path, anatomy.warp.brain[0], anatomy.warp.to_t1w)


def write_warp_to_t1w(path: Path, anatomy: Anatomy) -> None:
    """The field that resamples an image in template space onto the T1w."""
    _write_field(path, anatomy.head, anatomy.warp.to_template)


def _write_field(path: Path, extent: Volume, mapping: Callable[[np.ndarray], np.ndarray]) -> None:
    corners = extent.points()
    grid = Volume.box(np.floor(corners.min(axis=0)), corners.max(axis=0), _GRID_MM)
    points = grid.points()
    vectors = ((mapping(points) - points) * _RAS_TO_LPS).reshape(*grid.shape, 1, 3)
    header = Image(vectors, grid.affine).header
    header.set_qform(grid.affine, "scanner")
    header.set_sform(grid.affine, "scanner")
    header.set_intent("vector")
    header.set_xyzt_units("mm")
    save_volumes(path, [vectors], header)
