"""The group level's sentences for a paper's methods section."""

from bids_app.group.settings import GroupSettings


def methods_text(settings: GroupSettings) -> str:
    terms = ", ".join([*filter(None, [settings.groups]), *settings.covariates])
    correction = {
        "rft": "Gaussian random field theory (Friston et al., 1994)",
        "permutation": f"up to {settings.n_permutations:,} sign flips (Winkler et al., 2014)",
    }[settings.cluster_method]
    return (
        "Runs were combined by fixed effects, and participants by mixed effects with the "
        "between-participant variance estimated by REML, as in FLAME 1 (Woolrich et al., 2004)"
        f"{f', with terms for {terms}' if terms else ''}. "
        f"Clusters were formed at |z| > {settings.cluster_z:g} and kept at a family-wise "
        f"p ≤ {settings.cluster_p:g} over both signs, by {correction}. "
        "Unsmoothed run-level estimates in each ROI were fitted with an inverse-variance-weighted "
        "model with crossed participant and voxel intercepts (D'Ambrogio et al., 2026), by REML "
        "with Satterthwaite's degrees of freedom, limited to those that the participants provide, "
        "and Bonferroni correction over the nuclei. "
        "Where there were several candidate models, their bias-adjusted mean squared errors were "
        "compared across participants with Wilcoxon's signed-rank test, Cohen's d "
        f"({settings.n_bootstrap:,} bootstrap samples) and protected exceedance probabilities "
        "(Rigoux et al., 2014). "
        f"The limits for inclusion were a mean framewise displacement of "
        f"{settings.max_mean_fd_mm:g} mm, {settings.max_outlier_fraction:.0%} outlier volumes and "
        f"a registration score of {settings.min_registration_ratio:g} times the group's median."
    )
