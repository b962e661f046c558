from .fixed import Estimate as Estimate
from .fixed import fixed_effects as fixed_effects
from .methods import methods_text as methods_text
from .roi_model import RoiFit as RoiFit
from .roi_model import fit_roi_model as fit_roi_model
from .settings import GroupSettings as GroupSettings
from .summary import RunSummary as RunSummary
from .summary import summarise_run as summarise_run
