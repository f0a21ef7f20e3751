from .connectivity.affinity import AffinityConnectivity as AffinityConnectivity
from .connectivity.combat import ComBat as ComBat
from .connectivity.confounds import ConfoundRemover as ConfoundRemover
from .connectivity.confounds import CovariateEncoder as CovariateEncoder
from .connectivity.feedback import FeedbackConnectivity as FeedbackConnectivity
from .connectivity.functional import FunctionalConnectivity as FunctionalConnectivity
from .connectivity.svar import SVARDagConnectivity as SVARDagConnectivity
from .connectivity.union import AtlasUnion as AtlasUnion
from .data.covariates import CovariateWarning as CovariateWarning
from .data.graphs import Graphs as Graphs
from .data.leaks import LeakWarning as LeakWarning
from .data.matrices import as_graphs as as_graphs
from .data.scans import AcquisitionWarning as AcquisitionWarning
from .data.scans import DeadRegionWarning as DeadRegionWarning
from .data.scans import Scan as Scan
from .data.scans import as_arrays as as_arrays
from .patches import RandomPatches as RandomPatches
from .prediction.signed_gcn import SignedGCNClassifier as SignedGCNClassifier
from .prediction.signed_gcn import SignedGCNRegressor as SignedGCNRegressor
from .prediction.task_aware import TaskAwareDagPipeline as TaskAwareDagPipeline
from .prediction.task_aware import TaskAwareDagRegressor as TaskAwareDagRegressor

__version__: str
