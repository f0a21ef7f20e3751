import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skconn.nn.signed_gcn import MARGIN, NarrowGCN, SignedConvolution, WideGCN, contrastive_loss, propagation


def convolve(adjacency, nodes, positive_weights, negative_weights):
    layer = SignedConvolution(*positive_weights.shape).double().requires_grad_(False)
    layer.project.weight.copy_(torch.tensor(np.hstack([positive_weights, negative_weights]).T))
    signed = torch.tensor(adjacency)[None]
    return layer(torch.tensor(nodes)[None], [propagation(signed.relu()), propagation((-signed).relu())])[0].relu()


def test_signed_layer_equals_a_hand_computation():
    # Region 0 excites 1 and inhibits 2, so the positive degrees are 1, 4, 1 and the negative ones 1, 1, 9.
    adjacency = np.array([[0.0, 3, -8], [0, 0, 0], [0, 0, 0]])
    positive = np.array([1, 3 / 2 * 1 + 2 / 4, 3])
    negative = np.array([1, 2, 8 / 3 * 1 + 3 / 9])
    result = convolve(adjacency, np.array([[1.0], [2], [3]]), np.array([[2.0]]), np.array([[-0.5]]))
    assert_allclose(result[:, 0], 2 * positive - 0.5 * negative)


@given(st.integers(2, 7), st.integers(0, 1000))
def test_signed_layer_equals_the_matrix_formula(n_regions, seed):
    rng = np.random.default_rng(seed)
    adjacency, nodes = rng.normal(size=(2, n_regions, n_regions))
    weights = rng.normal(size=(2, n_regions, 3))
    expected = 0
    for part, weight in zip([adjacency.clip(0), (-adjacency).clip(0)], weights, strict=True):
        looped = np.eye(n_regions) + part.T
        root = np.diag(looped.sum(axis=1) ** -0.5)
        expected = expected + root @ looped @ root @ nodes @ weight
    assert_allclose(convolve(adjacency, nodes, *weights), expected.clip(0), atol=1e-12)


def network_and_graphs(kind, **params):
    torch.manual_seed(0)
    graphs = list(torch.randn(2, 8, 4, 4))
    network = kind(4, 2, (3, 3), dropout=0, **params).centre([channel.mean(dim=0) for channel in graphs]).eval()
    if kind is WideGCN:
        network.prepare(graphs, [0.5, 1], torch.Generator())
        network.head.assign(torch.randn(2, 12), torch.zeros(2))
    return network, *graphs


@pytest.mark.parametrize("kind", [NarrowGCN, WideGCN])
def test_network_gradient_for_the_adjacency_equals_finite_differences(kind):
    network, adjacency, nodes = network_and_graphs(kind)
    network.double().centre([mean.double() for mean in network.means])
    assert torch.autograd.gradcheck(lambda edges: network(edges, nodes.double()), adjacency.double().requires_grad_())


@pytest.mark.parametrize("kind", [NarrowGCN, WideGCN])
@pytest.mark.parametrize("negative_edges", [True, False])
def test_negative_edges_matter_unless_ignored(kind, negative_edges):
    network, adjacency, nodes = network_and_graphs(kind, negative_edges=negative_edges)
    assert torch.equal(network(adjacency, nodes), network(adjacency.relu(), nodes)) != negative_edges


def test_contrastive_loss_is_hinged():
    prototypes = torch.tensor([[0.0], [1.5], [100]])
    loss = contrastive_loss(torch.tensor([[0.5]]), prototypes, torch.tensor([0]))
    assert loss.item() == pytest.approx(0.5**2 + (MARGIN - 1) ** 2 / 2)
