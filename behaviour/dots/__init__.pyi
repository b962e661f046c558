from .simulate import simulate_choices as simulate_choices
from .simulate import simulate_runs as simulate_runs
