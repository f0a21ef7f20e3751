"""Figures as Display objects, which keep their values and artists, draw on a given axis and change no global style."""

import lazy_loader

from skconn._utils.extras import needs_extra

with needs_extra("plot"):
    import matplotlib  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
