"""What a study can change about preprocessing."""

from pydantic import BaseModel, ConfigDict


class PreprocSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # End the fit to the T1w with boundary-based registration, as the paper did.
    boundary_based: bool = False
