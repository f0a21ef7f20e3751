"""Which edges, regions and networks differ between groups, and which a model relies on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
