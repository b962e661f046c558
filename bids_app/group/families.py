"""The atlas's regions, and which of them share a Bonferroni correction."""

from dataclasses import dataclass

import pandas as pd

BRAIN = "brain"


@dataclass(frozen=True)
class Regions:
    """The nuclei are one family and the other ROIs a second. Anything else stands alone."""

    rois: tuple[str, ...]
    nuclei: tuple[str, ...]
    controls: tuple[str, ...] = ()

    def bonferroni(self, region: pd.Series, p: pd.Series) -> pd.Series:
        """A family's size comes from the atlas, whether or not each member was covered."""
        n_nuclei = sum(roi in self.nuclei for roi in self.rois)
        sizes = {r: n_nuclei if r in self.nuclei else len(self.rois) - n_nuclei for r in self.rois}
        return (p.astype(float) * [sizes.get(name, 1) for name in region]).clip(upper=1)
