"""The atlas that every stage shares."""

from dataclasses import dataclass, field
from functools import cached_property

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

BUILTIN_SPACE = "MNI152NLin2009aSym"
PUBLISHED_SPACE = "MNI152NLin2009cAsym"
NUCLEI = ("VTA", "SN", "DRN", "LC", "VSN")
#: A user's region is a nucleus, unless it has one of these names or its atlas says otherwise.
CORTICAL = ("ACC", "AI")
_FULL_NAMES = {
    "VTA": "ventral tegmental area",
    "SN": "substantia nigra",
    "DRN": "dorsal raphe nucleus",
    "LC": "locus coeruleus",
    "VSN": "ventral septal nucleus",
    "ACC": "anterior cingulate cortex",
    "AI": "anterior insula",
}
#: In lower case: names that the tables give to other things than ROIs.
RESERVED = ("brain", "v4")
#: By an atlas's name, what a paper would say of its regions.
CREDITS = {
    "published": "Masks came from Pauli et al. (2018; VTA and SN), Levinson et al. (2023; DRN), "
    "Dahl et al. (2022; LC), Neudorfer et al. (2020; VSN) and Ding et al. (2020; ACC and AI).",
    "builtin": "Regions were ellipsoids with the centres and volumes of published masks, and not "
    "anatomical masks themselves.",
    "custom": "Regions were the study's own masks.",
}
#: The end of the name of an atlas to which a study has added regions.
ADDED = "+added"

_FOURTH_VENTRICLE_BOX_MM = ((-8, -50, -40), (8, -36, -22))
_CONTROL_MARGIN_VOXELS = 2
_TOUCHING_MM = 4
_OVERLAPPING = 0.25  # of the smaller of two regions
_BESIDE_MM = 8  # the median is 2 mm for the LC, 5 for the DRN and 21 for the VTA


def full_names(atlas_name: str) -> dict[str, str]:
    """What the regions' letters mean. Nothing is known of those in a user's own atlas."""
    return _FULL_NAMES if atlas_name.removesuffix(ADDED) in ("published", "builtin") else {}


def half_names(name: str) -> tuple[str, str]:
    """No region of a user's can have these names, which hold an underscore."""
    return f"{name}_left", f"{name}_right"


@dataclass(frozen=True)
class Atlas:
    """Images on one 1 mm RAS grid, and regions as sorted flat (C-order) indices into it.

    Attributes
    ----------
    name, space : str
        What the atlas is called, and its template's name in BIDS.
    t1w, mask : Nifti1Image
        The template, brain only, and its brain mask.
    wm, csf : Nifti1Image
        The share of white matter and of cerebrospinal fluid in each voxel, from 0 to 1.
    rois : dict of str to ndarray, shape (n_voxels,)
        Each region's indices.
    nuclei : tuple of str
        The regions that share one Bonferroni correction.
    personal : tuple of str
        The regions that the study takes from each person's own masks. One that a person has no
        mask of is absent from their `rois`.
    own_points_mm : dict of str to ndarray, shape (n_points, 3)
        Where those masks lie, between the grid's voxels: a point for each cubic millimetre.
    split : tuple of str or None
        The regions whose `half_names` are among the `rois` too. None if no halves were asked for.
    """

    name: str
    space: str
    t1w: nib.Nifti1Image
    mask: nib.Nifti1Image
    wm: nib.Nifti1Image
    csf: nib.Nifti1Image
    rois: dict[str, np.ndarray] = field(default_factory=dict)
    nuclei: tuple[str, ...] = NUCLEI
    personal: tuple[str, ...] = ()
    own_points_mm: dict[str, np.ndarray] = field(default_factory=dict)
    split: tuple[str, ...] | None = None

    @property
    def wholes(self) -> tuple[str, ...]:
        """The ROIs that are not the half of another."""
        halves = {half for name in self.split or () for half in half_names(name)}
        return tuple(name for name in self.rois if name not in halves)

    @cached_property
    def controls(self) -> dict[str, np.ndarray]:
        """Regions that hold no neurons: the fourth ventricle, kept clear of every ROI."""
        box, fluid = self._fourth_ventricle()
        taken = np.zeros(self.t1w.shape, bool)
        for voxels in self.rois.values():
            taken.flat[voxels] = True
        near = ndimage.binary_dilation(taken[box], iterations=_CONTROL_MARGIN_VOXELS)
        ventricle = np.zeros_like(taken)
        ventricle[box] = fluid & ~near
        return {"V4": np.flatnonzero(ventricle)} if ventricle.any() else {}

    @cached_property
    def beside_ventricle(self) -> tuple[str, ...]:
        """The ROIs that lie mostly within a few millimetres of the fourth ventricle."""
        from scipy.spatial import KDTree

        box, fluid = self._fourth_ventricle()
        voxels = np.argwhere(fluid) + [span.start for span in box]
        tree = KDTree(apply_affine(self.t1w.affine, voxels))

        def share_near(name: str) -> float:
            distances_mm = tree.query(self.points_mm(name), distance_upper_bound=_BESIDE_MM)[0]
            return float(np.isfinite(distances_mm).mean())

        return tuple(name for name in self.rois if share_near(name) >= 0.5)

    def _fourth_ventricle(self) -> tuple[tuple[slice, ...], np.ndarray]:
        """A box on the grid, and which of its voxels are fluid."""
        low, high = apply_affine(np.linalg.inv(self.t1w.affine), _FOURTH_VENTRICLE_BOX_MM)
        box = tuple(slice(max(round(a), 0), round(b) + 1) for a, b in zip(low, high, strict=True))
        return box, np.asarray(self.csf.dataobj)[box] > 0.7

    def points_mm(self, name: str) -> np.ndarray:
        """Where a region is measured.

        Parameters
        ----------
        name : str
            A region, or the control region "V4".

        Returns
        -------
        ndarray, shape (n_points, 3)
            Template coordinates in millimetres.
        """
        return self.own_points_mm[name] if name in self.own_points_mm else self.voxels_mm(name)

    def voxels_mm(self, name: str) -> np.ndarray:
        """The (n, 3) template coordinates of a region's voxels."""
        indices = np.unravel_index(self._voxels(name), self.t1w.shape)
        return apply_affine(self.t1w.affine, np.column_stack(indices))

    def focus_mm(self, name: str) -> np.ndarray:
        """The voxel nearest the middle of a region's left half: the whole's may lie outside it."""
        points = self.voxels_mm(name)
        half = points[points[:, 0] <= np.median(points[:, 0])]
        return half[np.linalg.norm(half - half.mean(axis=0), axis=1).argmin()]

    def neighbours(self, name: str, within_mm: float) -> list[str]:
        """The whole ROIs within a distance of this one, except that which it is half of."""
        from scipy.spatial import KDTree  # The input checks load this module, and never ask.

        tree = KDTree(self.points_mm(name))
        gaps = {
            other: tree.query(self.points_mm(other), distance_upper_bound=within_mm)[0].min()
            for other in self.wholes
            if name not in (other, *half_names(other))
        }
        return [other for other, gap_mm in gaps.items() if gap_mm < within_mm]

    def is_nucleus(self, name: str) -> bool:
        """Whether a region is one of the `nuclei`, or half of one."""
        return any(name in (whole, *half_names(whole)) for whole in self.nuclei)

    def touching(self) -> dict[str, list[str]]:
        """For each nucleus, the others that are near enough to share a scan's voxels with it.

        A half is paired with other halves, and with nuclei that have none. A mask that overlaps
        it is another drawing of the same tissue, and so is no neighbour.
        """
        from scipy.spatial import KDTree

        names = [name for name in self.rois if self.is_nucleus(name)]
        trees = {name: KDTree(self.points_mm(name)) for name in names}
        wholes = [name for name in self.wholes if name in trees]
        halved = [name for name in names if name not in (self.split or ())]
        touching: dict[str, list[str]] = {name: [] for name in names}
        for name in names:
            others = wholes if name in wholes else halved
            for other in others:
                # The same mask can be drawn twice, so those that are kept must not overlap either.
                kept = (name, *touching[name])
                if trees[name].count_neighbors(trees[other], _TOUCHING_MM) and not any(
                    trees[each].count_neighbors(trees[other], 0.5)
                    > _OVERLAPPING * min(trees[each].n, trees[other].n)
                    for each in kept
                ):
                    touching[name].append(other)
        return touching

    def roi_image(self, name: str) -> nib.Nifti1Image:
        """A region as a mask.

        Parameters
        ----------
        name : str
            A region, or the control region "V4".

        Returns
        -------
        Nifti1Image
            1 inside and 0 outside, on the template's grid.
        """
        volume = np.zeros(self.t1w.shape, np.uint8)
        volume.flat[self._voxels(name)] = 1
        return nib.Nifti1Image(volume, self.t1w.affine)

    def _voxels(self, name: str) -> np.ndarray:
        return self.rois[name] if name in self.rois else self.controls[name]
