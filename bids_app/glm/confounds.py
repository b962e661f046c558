"""Nuisance regressors that all slices share, under fMRIPrep's names."""

import numpy as np
import pandas as pd
from scipy import linalg

from bids_app.glm.design import orthonormal, project_out, unit_columns
from bids_app.glm.settings import GlmSettings
from bids_app.physio.clocks import Timing

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
CONFOUND_PREFIXES = {
    "motion_outlier": "1 in a volume that changed unusually much from the one before.",
    "non_steady_state_outlier": "1 in a bright volume at the start of the run.",
    "c_comp_cor_": "A principal component of the CSF, fitted in place of a pulse recording.",
}
_SPIKES = ("motion_outlier", "non_steady_state_outlier")
_EARLY_VOLUMES = 50
_MIN_CSF_VOXELS_PER_COMPONENT = 4


def describe_confounds(table: pd.DataFrame) -> dict[str, str]:
    """Descriptions of the columns that the first level adds."""
    return {
        name: description
        for name in table.columns
        for prefix, description in CONFOUND_PREFIXES.items()
        if name.startswith(prefix)
    }


def cosine_drifts(timing: Timing, high_pass_s: float) -> np.ndarray:
    """The constant, and the cosines with periods of `high_pass_s` or more (volumes x columns)."""
    n = timing.n_volumes
    count = min(n, int(2 * timing.duration_s / high_pass_s) + 1)
    return np.cos(np.pi / n * np.outer(np.arange(n) + 0.5, np.arange(count)))


def count_non_steady(global_signal: np.ndarray) -> int:
    """How many volumes at the start are brighter than the next ones' scatter allows."""
    early = global_signal[:_EARLY_VOLUMES]
    excess = early - np.median(early)
    bright = excess > 3.5 * 1.4826 * np.median(np.abs(excess))
    return int(np.argmin(bright))


def motion_outliers(refrms: np.ndarray, n_non_steady: int) -> np.ndarray:
    """FSL's rule: box-plot outliers of the change in RMS difference from the reference."""
    change = np.abs(np.diff(refrms[n_non_steady:]))
    lower, upper = np.quantile(change, [0.25, 0.75])
    return np.flatnonzero(change > upper + 1.5 * (upper - lower)) + n_non_steady + 1


def with_spikes(confounds: pd.DataFrame, settings: GlmSettings) -> pd.DataFrame:
    """Add a column for each outlying volume. Those that fMRIPrep has marked are kept instead."""
    table = confounds.reset_index(drop=True)
    if not settings.motion_outliers:
        table = table.drop(columns=_named(table, "motion_outlier"))
    found: dict[str, np.ndarray] = {}
    n_non_steady = len(_named(table, "non_steady_state_outlier"))
    if not n_non_steady and "global_signal" in table:
        n_non_steady = count_non_steady(table["global_signal"].to_numpy(float))
        found["non_steady_state_outlier"] = np.arange(n_non_steady)
    if settings.motion_outliers and "refrms" in table and not _named(table, "motion_outlier"):
        found["motion_outlier"] = motion_outliers(table["refrms"].to_numpy(float), n_non_steady)
    spikes = {
        f"{prefix}{number:02d}": (table.index == volume).astype(int)
        for prefix, volumes in found.items()
        for number, volume in enumerate(volumes)
    }
    return pd.concat([table, pd.DataFrame(spikes, table.index)], axis=1)


def spiked_volumes(table: pd.DataFrame, kind: str | tuple[str, ...] = _SPIKES) -> np.ndarray:
    return table[_named(table, kind)].to_numpy(bool).any(axis=1)


def nuisance_basis(table: pd.DataFrame, timing: Timing, settings: GlmSettings) -> np.ndarray:
    """An orthonormal basis for drifts, motion and spikes."""
    names = [name for name in MOTION if name in table] + _named(table, _SPIKES)
    values = table[names].to_numpy(float)
    drifts, _ = unit_columns(cosine_drifts(timing, settings.high_pass_s))
    return np.hstack([drifts, orthonormal(values, beyond=drifts)])


def csf_components(csf: np.ndarray, nuisance: np.ndarray, count: int) -> pd.DataFrame:
    """The main time courses of CSF voxels (volumes x voxels) that the nuisance does not explain."""
    count = min(count, csf.shape[1] // _MIN_CSF_VOXELS_PER_COMPONENT, len(csf) // 20)
    if not count:
        return pd.DataFrame(index=range(len(csf)))
    left, _ = unit_columns(project_out(nuisance, csf.astype(float)))
    courses = linalg.eigh(left @ left.T, subset_by_index=(len(csf) - count, len(csf) - 1))[1]
    return pd.DataFrame(courses[:, ::-1], columns=[f"c_comp_cor_{n:02d}" for n in range(count)])


def _named(table: pd.DataFrame, prefix: str | tuple[str, ...]) -> list[str]:
    return [name for name in table.columns if name.startswith(prefix)]
