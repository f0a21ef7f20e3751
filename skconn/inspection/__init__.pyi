from .comparison import compare_groups as compare_groups
from .importance import edge_importance as edge_importance
from .models import unshaped_graphs as unshaped_graphs
from .networks import assign_networks as assign_networks
from .significance import permutation_test_score as permutation_test_score
from .summaries import correlate_with_networks as correlate_with_networks
from .summaries import summarize_networks as summarize_networks
from .summaries import summarize_regions as summarize_regions
