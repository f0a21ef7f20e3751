from .connectivity.functional import FunctionalConnectivity as FunctionalConnectivity
from .scans import Scan as Scan

__version__: str
