"""Reading a table of events by column, whatever its row order, letter case or types."""

import numpy as np
import pandas as pd


def words(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as trimmed lower-case text, empty where missing."""
    return table[column].astype("string").str.strip().str.lower().fillna("").astype(str)


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as floats, NaN where it is missing or is not a finite number."""
    values = pd.to_numeric(table[column], errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def codes(table: pd.DataFrame, *columns: str) -> np.ndarray:
    """Number the combinations of those columns that exist, in sorted order."""
    present = [column for column in columns if column in table]
    if not present:
        return np.zeros(len(table), int)
    return table.groupby(present, dropna=False, sort=True).ngroup().to_numpy()


def in_time_order(table: pd.DataFrame, episode: str, *clocks: str) -> pd.DataFrame:
    """Sort by person, run, trial or block, and the first of `clocks` that exists.

    Adds `row` (the position in `table`) and numbers the runs and episodes as `run_id` and
    `episode_id`. Without a clock, rows keep their order within an episode.
    """
    numbered = table.assign(
        row=np.arange(len(table)),
        run_id=codes(table, "subject", "run"),
        episode_id=codes(table, "subject", "run", episode),
    )
    clock = [numbers(table, name).to_numpy() for name in clocks if name in table][:1]
    return numbered.iloc[np.lexsort([*clock, numbered.episode_id])]
