"""From raw images to a corrected series on its own grid, and the way from there to the template."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
