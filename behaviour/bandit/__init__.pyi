from .probit import pooled_probits as pooled_probits
from .simulate import simulate_runs as simulate_runs
