from .benchmark import BenchmarkDisplay as BenchmarkDisplay
from .benchmark import LearningCurveDisplay as LearningCurveDisplay
from .channels import ChannelNetworkDisplay as ChannelNetworkDisplay
from .connectome import ConnectomeDisplay as ConnectomeDisplay
from .history import HistoryDisplay as HistoryDisplay
from .matrix import MatrixDisplay as MatrixDisplay
from .reconstruction import ReconstructionDisplay as ReconstructionDisplay
from .weights import WeightDistributionDisplay as WeightDistributionDisplay
