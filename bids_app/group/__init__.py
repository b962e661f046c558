"""Statistics over runs and people: maps, clusters, the ROI model, model comparison and RSA."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
