"""The first level: designs, the noise model, and the fit of all candidate models to one run."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
