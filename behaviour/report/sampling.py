"""People beside the optimal agent (Fig. 2a, b), and in regressions (Extended Data Fig. 4)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from behaviour.dots import optimal
from behaviour.dots.regressions import choice_regressions, count_regressions
from behaviour.dots.summaries import score, steps_of, summarise_trials
from behaviour.layout import numbers, words
from behaviour.mixed import MixedFit
from behaviour.page import Block, Notice, Plot, Section, Table
from behaviour.report.canvas import STAY_COLOUR, SWITCH_COLOUR, intervals, panels, strips
from behaviour.report.fitted import Fitted
from behaviour.report.report import Report
from behaviour.results import with_subject
from behaviour.settings import OptimalSettings

_OPTIMAL_TRIALS = 20_000
_LEVELS = {
    "gap": ("Difference in red, as seen", [0, 0.15, 0.25, 1], ["0.1", "0.2", "0.3"]),
    "green": ("Green dots in both patches", [0, 29, 40, 200], ["< 30", "30-40", "> 40"]),
}


def optimal_report(settings: OptimalSettings, seed: int, fitted: Fitted | None = None) -> Report:
    costs = optimal.Costs.from_settings(settings)
    ideal = score(optimal.solve(costs), _OPTIMAL_TRIALS, np.random.default_rng(seed))
    figure, axes = panels(1, 3, (3.4, 2.8))
    people = _people(fitted) if fitted else {}
    accuracy = _rewards(fitted) if fitted else None
    measure = "reward" if accuracy is not None or not people else "chose_redder"
    for who, trials in people.items():
        height = trials.chose_redder.mean() if accuracy is None else accuracy.get(who, np.nan)
        axes[0, 0].plot(trials.samples.mean(), height, "o", color=STAY_COLOUR, alpha=0.7)
    axes[0, 0].plot(ideal.samples.mean(), ideal[measure].mean(), "k*", ms=12)
    label = "Share of trials rewarded" if measure == "reward" else "Chose the redder-looking patch"
    axes[0, 0].set(xlabel="Samples in a trial", ylabel=label)
    for (column, (label, edges, names)), panel in zip(_LEVELS.items(), axes[0, 1:], strict=True):
        *observed, best = (
            each.samples.groupby(pd.cut(each[column], edges), observed=False).mean().to_numpy()
            for each in (*people.values(), ideal)
        )
        if observed:
            panel.bar(range(3), pd.DataFrame(observed).mean(), color=SWITCH_COLOUR, alpha=0.5)
            panel.plot(np.transpose(observed), "o", color=STAY_COLOUR, ms=3, alpha=0.6)
        panel.plot(best, "k*", ms=10)
        panel.set_xticks(range(3), names)
        panel.set(xlabel=label, ylabel="Samples in a trial", xlim=(-0.6, 2.6))
    caption = (
        f"Dots are people. Stars are the agent that is optimal when a sample costs "
        f"{costs.stay:.3g} of a reward and a switch {costs.switch:.3g}."
    )
    section = Section("Sampling and the optimal policy", [Plot("sampling", figure, caption)])
    return Report([section], {"optimal": ideal.mean().to_frame().T})


def _people(fitted: Fitted) -> dict[str, pd.DataFrame]:
    return {who: summarise_trials(steps_of(task)) for who, task in fitted.tasks.items()}


def _rewards(fitted: Fitted) -> pd.Series | None:
    """Each person's mean reward on two-option trials, if the events hold rewards."""
    events = with_subject(fitted.events).reset_index(drop=True)
    if "reward" not in events or events.reward.isna().all():
        return None
    trial = [events[name] for name in ("subject", "run", "trial") if name in events]
    blocked = events.n_blocked.notna() & (words(events, "trial_type") == "sample")
    two_options = blocked.groupby(trial, dropna=False).transform("any")
    return numbers(events, "reward")[two_options].groupby(events.subject).mean()


def regression_report(fitted: Fitted, shown: str) -> Report:
    """Eqs. 1-3 with each model's VoI, of which `shown` is drawn, and the two Poisson models."""
    trialwise = fitted.results.trialwise
    planned = {(each.name, "none"): each for each in count_regressions(fitted.tasks)}
    for model in (name for name, table in trialwise.items() if "voi_stay" in table):
        for each in choice_regressions(fitted.tasks, trialwise[model]):
            planned[each.name, model] = each
    fits = {key: each.fit() for key, each in planned.items() if each.estimable}
    notes = [
        f"The regression `{name}` with VoI from {model} {fault}."
        for name, model in planned
        if (fault := _fault(fits.get((name, model))))
    ]
    blocks: list[Block] = [Notice(note) for note in notes]
    if not fits:
        return Report([Section("Regressions", blocks)], notes=tuple(notes))
    tables = {
        key: fit.table.assign(log_likelihood=fit.log_likelihood, converged=fit.converged)
        for key, fit in fits.items()
    }
    table = pd.concat(tables, names=["regression", "model"]).reset_index([0, 1])
    if drawn := {name: fit for (name, model), fit in fits.items() if model == shown}:
        blocks.append(_coefficients(drawn, shown))
    caption = (
        "Every coefficient varies between people. p_wald is the paper's test, which is liberal. "
        "The VoI was fitted to these same choices, so its terms describe them and are not tests."
    )
    blocks.append(Table(table[table.model.isin([shown, "none"])], caption))
    return Report([Section("Regressions", blocks)], {"regressions": table}, tuple(notes))


def _fault(fit: MixedFit | None) -> str:
    if fit is None:
        return "was left out: it has too few rows, or terms that repeat each other"
    return "" if fit.converged else "did not converge"


def _coefficients(fits: Mapping[str, MixedFit], model: str) -> Plot:
    figure, axes = panels(1, len(fits), (4.0, 3.0))
    for (name, fit), panel in zip(fits.items(), axes[0], strict=True):
        terms = fit.table[1:]
        count = len(fit.people)
        intervals(panel, terms.estimate, terms.se * np.sqrt(count / (count - 1)), count)
        strips(panel, [fit.people[term] for term in terms.term], list(terms.term))
        panel.set(title=name, xlabel="Log odds")
    caption = f"With VoI from {model}: each person's coefficient, and the group's 95% interval."
    return Plot("regressions", figure, caption)
