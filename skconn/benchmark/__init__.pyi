from .models import MODEL_NAMES as MODEL_NAMES
from .models import make_model as make_model
from .runner import run_benchmark as run_benchmark
from .summary import compare_models as compare_models
from .summary import summarize as summarize
