"""What was left out or fallen back on, said once with where it applies."""

from collections import defaultdict
from collections.abc import Sequence

from bids_app.dataset.record import Record

_MOST_NAMED = 4


def gathered_notes(records: Sequence[Record]) -> list[str]:
    runs = [run for record in records for task in record.tasks.values() for run in task.runs]
    stems = defaultdict(list)
    for run in runs:
        for note in run.notes:
            stems[note].append(run.stem)
    general = dict.fromkeys(note for record in records for note in record.notes)
    return [*general, *(f"{_where(found, len(runs))}: {note}" for note, found in stems.items())]


def _where(stems: list[str], n_runs: int) -> str:
    if len(stems) == n_runs > 1:
        return "All runs"
    return ", ".join(stems) if len(stems) <= _MOST_NAMED else f"{len(stems)} of {n_runs} runs"
