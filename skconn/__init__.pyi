from .classifiers.signed_gcn import SignedGCNClassifier as SignedGCNClassifier
from .connectivity.affinity import AffinityConnectivity as AffinityConnectivity
from .connectivity.confounds import ConfoundRemover as ConfoundRemover
from .connectivity.confounds import CovariateEncoder as CovariateEncoder
from .connectivity.functional import FunctionalConnectivity as FunctionalConnectivity
from .connectivity.svar import SVARDagConnectivity as SVARDagConnectivity
from .patches import RandomPatches as RandomPatches
from .scans import Scan as Scan
from .task_aware.pipeline import TaskAwareDagPipeline as TaskAwareDagPipeline

__version__: str
