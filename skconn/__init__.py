"""scikit-learn estimators that turn fMRI time series into brain graphs and classify people from them."""

import lazy_loader

__version__ = "0.2.0"

# Names are listed in __init__.pyi and load on first use, since torch and numba take seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
