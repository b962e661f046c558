"""The study file's [glm] table."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from behaviour.problems import InputError
from bids_app.glm.contrasts import parse_contrast
from bids_app.series import MOTION

NoiseModel = Literal["auto", "ar1", "ols"]
NOISE_MODELS: tuple[str, ...] = get_args(NoiseModel)

_Name = Annotated[str, Field(min_length=1, max_length=100)]


class GlmSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fwhm_mm: float = Field(
        default=3.0, ge=0, le=30, description="Smoothing of the maps; 0 for none."
    )
    high_pass_s: float = Field(
        default=100.0, ge=10, description="Slower changes are treated as drift."
    )
    noise: NoiseModel = Field(default="auto", description="The model of temporal autocorrelation.")
    task_confounds: bool = Field(
        default=True, description="Model the dot task's events as well as their values."
    )
    confounds: tuple[str, ...] = Field(
        default=MOTION, description="Columns of the confounds table to fit; * and ? are wildcards."
    )
    motion_outliers: bool = Field(
        default=True, description="Give each motion outlier its own regressor."
    )
    csf_components: int = Field(
        default=5,
        ge=0,
        le=50,
        description="Components of the CSF, used where no pulse was recorded.",
    )
    candidates: dict[_Name, Annotated[dict[_Name, _Name], Field(min_length=1)]] = Field(
        default_factory=dict, description="Own models: {model: {regressor: events column}}."
    )
    contrasts: dict[_Name, str] = Field(
        default_factory=dict, description="Own contrasts: {name: weighted sum of regressors}."
    )

    @field_validator("contrasts")
    @classmethod
    def _parse(cls, contrasts: dict[str, str]) -> dict[str, str]:
        for expression in contrasts.values():
            try:
                parse_contrast(expression)
            except InputError as error:
                raise ValueError(f"{error.problems[0].cause} {error.problems[0].remedy}") from None
        return contrasts
