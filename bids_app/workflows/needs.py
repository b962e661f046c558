"""The memory and disk that steps need, in GB, from the size of their inputs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from bids_app.dataset.epi import Epi
from bids_app.dataset.events import Analysis
from bids_app.dataset.participants import Participant, Structurals
from bids_app.dataset.regional import RegionalRun
from bids_app.dataset.runs import Run
from bids_app.design.responses import REGIONAL_PEAKS_S
from bids_app.nifti import inspect_image

LIGHT_GB = 0.8
FMRIPREP_ANATOMY_GB = 2.5
REPORT_GB = 1.5
_FLOAT_GB = 4e-9
_BRAIN_SHARE = 0.6
_BRAIN_MM3 = 2e6
#: Effect, variance and z.
_MAPS_PER_CONTRAST = 3
#: A regressor has up to three shapes, and a task has regressors that no contrast tests.
_SHAPES, _UNTESTED_COLUMNS = 3, 50
#: A contrast at the published regions' template voxels: two statistics, smoothed and not.
_REGIONS_GB = 4 * 35_000 * _FLOAT_GB


def anatomy_gb(structurals: Structurals) -> float:
    voxels = sum(math.prod(inspect_image(path)[0].get_data_shape()) for path in structurals.paths)
    return 2.0 + 8 * voxels * _FLOAT_GB


def image_gb(paths: Sequence[Path]) -> float:
    """To register anatomical images, or to place masks, one after another."""
    sizes = (math.prod(inspect_image(path)[0].get_data_shape()) for path in paths)
    return 1.3 + 6 * max(sizes, default=0) * _FLOAT_GB


def registration_gb(epi: Epi) -> float:
    return 1.3 + 30 * math.prod(epi.shape) * _FLOAT_GB


def fit_gb(run: Run, analysis: Analysis) -> float:
    """The series stays on disk. Memory holds the slices that smoothing spans, and the maps."""
    n_x, n_y, n_slices = run.bold.shape
    one_slice = _BRAIN_SHARE * n_x * n_y * run.timing.n_volumes
    spanned = min(1 + 2 * round(1.3 * analysis.glm.fwhm_mm / run.bold.voxel_mm[2]), n_slices)
    n_maps = 1.2 * _MAPS_PER_CONTRAST * analysis.n_contrasts  # Some voxels are fitted twice.
    maps = (30 + 20 * len(run.raw_files) + _BRAIN_SHARE * n_maps) * math.prod(run.bold.shape)
    designs = 4 * (n_slices + 30) * run.timing.n_volumes * analysis.n_contrasts
    n_peaks = len(REGIONAL_PEAKS_S) if analysis.glm.hrf == "auto" else 0
    n_columns = _SHAPES * analysis.n_contrasts + _UNTESTED_COLUMNS
    # Every slice's regressors at each peak, in double precision, come once the slices have gone.
    by_peak = 2 * n_peaks * n_slices * run.timing.n_volumes * n_columns
    fitting_gb = (max((spanned + 3) * one_slice, by_peak) + maps + designs) * _FLOAT_GB
    return 0.8 + fitting_gb + analysis.n_contrasts * _REGIONS_GB


def series_fit_gb(run: RegionalRun, analysis: Analysis) -> float:
    """Each region keeps a whitened copy of every candidate's design."""
    return LIGHT_GB + 4 * _designs_gb(run, analysis)


def _designs_gb(run: RegionalRun, analysis: Analysis) -> float:
    n_columns = _SHAPES * analysis.n_contrasts + _UNTESTED_COLUMNS * max(1, len(analysis.models))
    return n_columns * len(run.regions) * run.timing.n_volumes * _FLOAT_GB


def combination_gb(runs: Sequence[Run]) -> float:
    return 1.2 + 0.12 * len(runs)


def group_gb(n_people: int, n_contrasts: int, most_runs: int) -> float:
    """Everyone's effects at the regions' voxels, and the runs of the two who are being read."""
    return 1.0 + (n_people + 2 * most_runs) * n_contrasts * _REGIONS_GB


def series_disk_gb(run: Run) -> float:
    return _BRAIN_SHARE * math.prod(run.bold.shape) * run.timing.n_volumes * _FLOAT_GB


def results_disk_gb(
    person: Participant, analyses: Mapping[str, Analysis], resolution_mm: int
) -> float:
    """One participant's derivatives. The work folder holds up to twice as much."""
    total = 0.05 if person.structurals else 0.005
    for task, runs in person.tasks.items():
        n_contrasts, covered_mm3 = analyses[task].n_contrasts, 0.0
        n_maps = _MAPS_PER_CONTRAST * n_contrasts + 10
        for run in runs:
            if isinstance(run, RegionalRun):
                total += _designs_gb(run, analyses[task])
                continue
            voxels = _BRAIN_SHARE * math.prod(run.bold.shape)
            covered_mm3 = max(covered_mm3, voxels * math.prod(run.bold.voxel_mm))
            total += n_maps * voxels * _FLOAT_GB + n_contrasts * _REGIONS_GB + 0.01
        total += n_maps * min(1.2 * covered_mm3, _BRAIN_MM3) / resolution_mm**3 * _FLOAT_GB
    return total
