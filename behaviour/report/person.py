"""One person's behaviour."""

import pandas as pd

from behaviour.common.page import Block, Concern, Items, Notice, Section, Table
from behaviour.fitting.comparison import is_true
from behaviour.fitting.results import Results
from behaviour.report.fitted import Fitted
from behaviour.report.report import Report
from behaviour.settings import BehaviourSettings


def person_report(results: Results, settings: BehaviourSettings | None = None) -> Report:
    """Describe one person's fits.

    Parameters
    ----------
    results : Results
        That person's fits.
    settings : BehaviourSettings, optional
        The ``[behaviour]`` table of a study file.

    Returns
    -------
    Report
        Sections for a page, and the tables behind them.
    """
    fitted = Fitted(results, settings or BehaviourSettings())
    scored = results.fits.dropna(subset="cv_loss")
    blocks: list[Block] = [*results.notes, *fit_warnings(results)]
    if len(scored) > 1:
        best = scored.loc[scored.cv_loss.idxmin()]
        blocks.append(f"{best.model} predicts this person's held-out choices best.")
    blocks.append(Table(results.fits, "Losses are in nats per choice; lower is better."))
    blocks += fitted.paradigm.person_blocks(fitted)
    blocks.append(Table(results.parameters, "Posterior modes, with Laplace standard errors."))
    checks = fitted.paradigm.predictive_checks(fitted, seed=0)
    return Report([Section("Behaviour", blocks), *checks.sections], notes=results.notes)


def fit_warnings(results: Results) -> list[Block]:
    """Fits that did not converge, and parameters that the choices do not determine."""
    warnings: list[Block] = []
    stuck = results.fits[~is_true(results.fits.converged)]
    if len(stuck):
        warnings.append(Notice(f"These fits did not converge: {_listed(stuck, 'model')}."))
    loose = results.parameters[results.parameters.status == "unidentified"]
    if len(loose):
        by_model = loose.groupby("model", sort=False)
        text = (
            f"The choices do not determine some parameters of {', '.join(loose.model.unique())}. "
            "Their estimates lean on the priors and should not be interpreted; losses stay valid."
        )
        listed = [f"In {name}: {_listed(rows, 'parameter')}." for name, rows in by_model]
        warnings += [Notice(text, concern=Concern.DETAIL), Items(listed)]
    return warnings


def _listed(rows: pd.DataFrame, key: str) -> str:
    """Each name, and in a group the number of people that it concerns."""
    counts = rows[key].value_counts(sort=False).items()
    if "subject" not in rows:
        return ", ".join(str(name) for name, _ in counts)
    return ", ".join(f"{name} ({n} {'person' if n == 1 else 'people'})" for name, n in counts)
