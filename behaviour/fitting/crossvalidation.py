"""One model fitted to one person: on all their choices, and on each fold's training share.

Method: docs/methods/behaviour.md#fitting-ours
"""

from dataclasses import dataclass

import numpy as np

from behaviour.fitting.likelihood import cross_entropy
from behaviour.fitting.uncertainty import Posterior, laplace
from behaviour.model import Estimate, Model
from behaviour.problems import refuse
from behaviour.task import Task

N_FOLDS = 4
#: Choices in a stretch. With one, a task that repeats every four trials would bias the folds.
_STRETCH = 5


@dataclass(frozen=True)
class Fit:
    """Losses are in nats per choice. `cv_loss` is NaN where no choices were held out."""

    estimate: Estimate
    posterior: Posterior
    loss: float
    cv_loss: float
    converged: bool


def held_out_masks(task: Task) -> np.ndarray:
    """Masks (folds, choices). A fold is every fourth run, trial or block, or stretch of choices.

    It is the largest of those that there are four of. A model still learns from the outcomes of
    held-out choices; they only take no part in fitting its parameters.
    """
    stretch = np.arange(len(task.scored)) // _STRETCH
    units = (task.run, task.episode, stretch) if task.episodes_are_alike else (task.run, stretch)
    for unit in units:
        present = np.unique(unit[task.scored])
        if len(present) >= N_FOLDS:
            break
    n_folds = min(N_FOLDS, len(present)) if len(present) > 1 else 0
    masks = [np.isin(unit, present[fold::n_folds]) for fold in range(n_folds)]
    return np.array(masks, bool).reshape(n_folds, len(task.scored)) & task.scored


def choice_losses(estimate: Estimate, task: Task) -> np.ndarray:
    with np.errstate(all="ignore"):
        losses = cross_entropy(estimate.model.logits(estimate.values, task), task.chosen)
    return np.where(np.isnan(losses), np.inf, losses)


def fit_person(model: Model, task: Task, seed: int, cross_validate: bool = True) -> Fit:
    held_out = held_out_masks(task)
    if not cross_validate:
        held_out = held_out[:0]
    subsets = np.vstack([task.scored, task.scored & ~held_out])
    whole, *folds = model.estimate(task, subsets, seed)
    if not np.isfinite(choice_losses(whole, task)[task.scored]).all():
        raise refuse(
            f"The model {model.name} is undefined on some choices, at every starting point tried.",
            "Look for a log or root of a negative number or a division by zero, or give `priors` "
            "whose centres lie where the formula is defined.",
        )
    likelihood = whole.model.likelihood(task, whole.space)
    task.check_logits(likelihood.logits_at(whole.point[None])[0], model.name)
    unseen = [choice_losses(fold, task)[mask] for fold, mask in zip(folds, held_out, strict=True)]
    posterior = laplace(likelihood, whole.point, task.scored, whole.rivals)
    return Fit(
        whole,
        posterior,
        loss=-posterior.log_likelihood / task.scored.sum(),
        cv_loss=float(np.concatenate(unseen).mean()) if folds else np.nan,
        converged=all(each.converged for each in (whole, *folds)),
    )
