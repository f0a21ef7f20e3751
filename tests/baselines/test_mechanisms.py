"""The mechanism that defines each network, against its definition written out in loops."""

from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import laplacian
from torch.func import functional_call
from torch.nn.functional import cross_entropy, leaky_relu
from torch.testing import assert_close

from skconn import Scan
from skconn.baselines import (
    BrainGBClassifier,
    BrainUSLClassifier,
    EdgeMLPClassifier,
    LDSClassifier,
    base,
    bigru,
    bnt,
    braingb,
    braingnn,
    brainnetcnn,
    brainusl,
    fbnetgen,
    kd_transformer,
    lds,
    san,
)
from skconn.baselines.layers import strongest_edges
from skconn.benchmark import make_model
from skconn.nn.runtime import restore

V = 6
PAIRS = list(product(range(V), repeat=2))


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def symmetric(n_scans, n_regions=V):
    halves = torch.rand(n_scans, n_regions, n_regions) - 0.5
    return halves + halves.mT


def test_mixup_blends_inputs_and_labels_alike():
    signals = torch.randn(4, 3)
    blended, targets = base.mix_up((signals, torch.eye(4)), None)
    assert_close(blended, targets @ signals)
    assert (targets.count_nonzero(dim=1) == 2).all()


def test_crops_are_runs_of_usable_frames_and_short_scans_repeat():
    ramp = np.arange(40.0)[:, None] * [1, 2]
    short = np.insert(ramp[:9], 4, np.nan, axis=0)
    batches = base.SignalBatches([Scan(ramp), Scan(short)], (), "cpu", 18, np.random.RandomState(0))
    (long, repeated), (again, _) = (batches[np.arange(2)][0] for _ in range(2))
    assert_close(long.diff(), torch.full((2, 17), 1 / ramp[:, 0].std()))
    assert not torch.equal(long, again)
    np.testing.assert_allclose(repeated[0], np.tile((np.arange(9) - 4) / np.arange(9).std(), 2), atol=1e-6)


def test_batch_norms_end_with_the_statistics_of_unmixed_scans():
    graphs = symmetric(8).numpy()
    model = BrainGBClassifier(max_epochs=1, random_state=0).fit(graphs, [0, 1] * 4)
    module = restore(model._build, model.weights_, "cpu")
    hidden = leaky_relu(module.layers[0](*model._batches(graphs, reset=False)[np.arange(8)]), 0.2)
    assert_close(module.between[1].running_var, hidden.var(dim=(0, 1)))


def test_strongest_edges_skips_the_diagonal():
    matrix = np.array([[9, 1, -3], [1, 9, 2], [-3, 2, 9]])
    np.testing.assert_array_equal(strongest_edges(matrix, 0.1), [[0, 0, -3], [0, 0, 0], [-3, 0, 0]])
    np.testing.assert_array_equal(strongest_edges(matrix, 1), matrix - 9 * np.eye(3))


def test_fisher_transforms_the_input():
    graphs, labels = symmetric(4).numpy(), [0, 1] * 2
    transformed = np.arctanh(graphs)
    inside = EdgeMLPClassifier(fisher=True, max_epochs=2, random_state=0).fit(graphs, labels).predict_proba(graphs)
    outside = EdgeMLPClassifier(max_epochs=2, random_state=0).fit(transformed, labels).predict_proba(transformed)
    np.testing.assert_allclose(inside, outside, atol=1e-6)


def test_mlp_reads_the_strict_upper_triangle():
    graphs = symmetric(4).numpy()
    model = EdgeMLPClassifier(max_epochs=1, random_state=0).fit(graphs, [0, 1] * 2)
    np.testing.assert_array_equal(model.predict_proba(np.triu(graphs, 1)), model.predict_proba(graphs))
    assert (model.predict_proba(np.triu(graphs, 2)) != model.predict_proba(graphs)).all()


@pytest.mark.parametrize("name", ["gnn-uniform", "gnn-pearson", "gnn-dag"])
def test_plain_gnns_differ_only_in_their_edges(name):
    scan = np.random.default_rng(0).standard_normal((2000, 3))
    scan[1:, 1] += scan[:-1, 0]
    pearson = np.corrcoef(scan.T)
    expected = {"gnn-uniform": np.ones((3, 3)), "gnn-pearson": pearson, "gnn-dag": np.diag([0.5**0.5, 0], 1)}
    model = make_model(name)
    edges, nodes = model[0].fit_transform([scan])[0]
    np.testing.assert_allclose(edges, expected[name], atol=0.15 if name == "gnn-dag" else 1e-6)
    np.testing.assert_allclose(nodes, pearson, atol=1e-6)
    assert not model[1].linear_path
    assert model[1].get_params() == make_model("gnn-pearson")[1].get_params()


def test_bigru_reads_each_region_alone_and_in_order():
    encoder, signals = bigru.RegionEncoder().eval(), torch.randn(2, V, 27)
    output = encoder.gru(signals[1, 4, :24].view(3, 8))[0]
    assert_close(encoder(signals)[1, 4], encoder.project(output[-1]))


def test_edge_to_edge_filters_a_cross():
    layer, edges = brainnetcnn.EdgeToEdge(V, 2, 3), torch.randn(1, V, 2, V)
    found = layer(edges)[0]
    for i, j in PAIRS:
        cross = layer.row(edges[0, i].flatten()) + layer.column(edges[0, :, :, j].flatten())
        assert_close(found[i, :, j], leaky_relu(cross, 0.33))


def test_braingnn_gives_each_region_its_own_kernel():
    layer, nodes, regions = braingnn.RegionConvolution(10, 4), torch.randn(V, 4), torch.tensor([7, 2, 9, 0, 4, 5])
    edges = symmetric(1)[0].relu()
    shared, *bases = layer.kernels.weight.split(braingnn.WIDTH)
    kernels = [shared + sum(layer.memberships[r, u].relu() * basis for u, basis in enumerate(bases)) for r in regions]
    found = layer(edges[None], nodes[None], regions[None])[0]
    for i in range(V):
        weights = {
            j: torch.tensor(1.0 if i == j else edges[i, j].item()).exp() for j in range(V) if i == j or edges[i, j]
        }
        expected = sum(weight * kernels[j] @ nodes[j] for j, weight in weights.items()) / sum(weights.values())
        assert_close(found[i], expected)


def test_braingnn_keeps_the_best_half_and_adds_its_pooling_losses():
    module, inputs = braingnn.BrainGNN(V, 3, penalty=0.1).eval(), (symmetric(4).relu(), symmetric(4))
    kept = []
    module.convolutions[1].register_forward_pre_hook(lambda _, args: kept.append(args[2]))
    scores = [block.sigmoid() for block in module.pool(*inputs)[1]]
    assert torch.equal(kept[0], scores[0].topk(V // 2).indices)

    targets = torch.eye(3)[[0, 0, 2, 2]]
    selection = sum(
        -block.topk(half).values.log().mean() - (1 - block).topk(half).values.log().mean()
        for block, half in zip(scores, (3, 2), strict=True)
    )
    consistency = sum(group.var(dim=0, correction=0).sum() for group in scores[0].split(2))
    expected = cross_entropy(module(*inputs), targets) + 0.1 * (selection + consistency)
    assert_close(module.loss(inputs, targets), expected)


def test_san_encodes_the_lowest_laplacian_modes():
    path = np.eye(12, k=1) + np.eye(12, k=-1)
    values, vectors = np.linalg.eigh(laplacian(path, normed=True))
    pairs = san.eigenpairs(-0.4 * path)
    np.testing.assert_allclose(pairs[5, :, 0], 1 - np.cos(np.pi * np.arange(10) / 11), atol=1e-9)
    np.testing.assert_allclose(pairs[0, :, 0], values[:10], atol=1e-9)
    lowest = vectors[:, :10] / np.linalg.norm(vectors[:, :10], axis=1, keepdims=True)
    np.testing.assert_allclose(np.abs(pairs[..., 1]), np.abs(lowest), atol=1e-9)


def test_san_uses_its_code_and_flips_whole_eigenvectors_in_training():
    module, pairs = san.SAN(V, 2, 1), torch.rand(2, V, V, 2)
    seen = []
    module.code.encoder.register_forward_pre_hook(lambda _, args: seen.append(args[0].view_as(pairs) / pairs))
    module.code(pairs)
    assert (seen[0][..., 0] == 1).all()
    assert (seen[0][..., 1] == seen[0][:, :1, :, 1]).all()
    assert set(seen[0][..., 1].unique().tolist()) == {-1, 1}
    module.eval()(symmetric(2), symmetric(2), pairs.requires_grad_()).sum().backward()
    assert (seen[1] == 1).all()
    assert pairs.grad.all()


def test_san_attends_to_edges_and_non_edges_apart():
    block, nodes, edges = san.AttentionBlock(), 3 * torch.randn(V, 64), symmetric(1)[0]
    edges[edges.abs() < 0.3] = edges[0] = 0
    queries, keys, far_queries, far_keys, values = block.project(nodes).view(V, 5, 4, 16).unbind(1)
    weights = torch.zeros(V, V, 4)
    for i, j in PAIRS:
        code = (edges[i, j] * block.slope + block.intercept)[:, 0]
        products = queries[i] * keys[j] * code if edges[i, j] else far_queries[i] * far_keys[j]
        weights[i, j] = (i != j) * (1 if edges[i, j] else 1e-6) * (products.sum(dim=1) / 4).clamp(-5, 5).exp()
    expected = torch.einsum("ijh,jhd->ihd", weights / weights.sum(dim=1, keepdim=True), values)
    assert_close(block.attend(edges[None], nodes[None])[0], expected.flatten(1), atol=1e-4, rtol=1e-4)


def test_braingb_equals_a_message_for_each_edge():
    layer, nodes, edges = braingb.MessageLayer(4, 3), torch.randn(V, 4), torch.rand(V, V, 1)
    z = layer.project(nodes)
    sums = [sum(layer.message(torch.cat([z[i], z[j], edges[i, j]])) for j in range(V)) for i in range(V)]
    assert_close(layer(edges.sum(dim=1)[None], nodes[None])[0], layer.output(torch.stack(sums)))


def test_lds_hypergradient_matches_finite_differences_through_training():
    module = lds.LDS(4, 2).double()
    module.second[1].probability = 0
    module.probabilities = torch.rand(4, 4).double()
    module.sample = lambda: module.probabilities  # The estimator treats a draw as its expectation.
    *training, held_out = [(torch.randn(6, 4, 4).double(), torch.arange(6) % 2) for _ in range(3)]

    def held_out_loss(shift, steps):
        state = {name: weight.detach().requires_grad_() for name, weight in module.named_parameters()}
        graph = {"probabilities": module.probabilities + shift}
        for nodes, targets in steps:
            loss = cross_entropy(functional_call(module, state | graph, nodes), targets)
            gradients = torch.autograd.grad(loss, list(state.values()))
            state = {name: state[name] - lds.UNROLLED_RATE * g for name, g in zip(state, gradients, strict=True)}
        return cross_entropy(functional_call(module, state | graph, held_out[0]), held_out[1]).item()

    shift = 1e-7 * torch.randn(4, 4).double()
    found = (lds.hypergradient(module, training, held_out) * shift).sum().item()
    through, direct = ((held_out_loss(shift, steps) - held_out_loss(-shift, steps)) / 2 for steps in (training, []))
    assert found == pytest.approx(through, rel=1e-4, abs=0)
    assert found != pytest.approx(direct, rel=0.05, abs=0)


def test_lds_samples_edges_at_their_probabilities():
    module = lds.LDS(V, 2)
    module.probabilities = torch.rand(V, V).requires_grad_()
    graphs = torch.stack([module.sample() for _ in range(1000)])
    assert set(graphs.unique().tolist()) == {0, 1}
    assert torch.equal(graphs, graphs.mT)
    assert_close(graphs.mean(dim=0).triu(), module.probabilities.triu(1), atol=0.06, rtol=0)
    assert_close(torch.autograd.grad(graphs[0].triu().sum(), module.probabilities)[0], torch.ones(V, V).triu(1))


def test_lds_moves_its_graph_on_scans_that_its_weights_never_saw(monkeypatch):
    trained, judged = set(), set()

    def spy(module, training, held_out):
        trained.update(torch.cat([nodes[:, 0, 0] for nodes, _ in training]).tolist())
        judged.update(held_out[0][:, 0, 0].tolist())
        return -torch.ones(V, V)

    monkeypatch.setattr(lds, "hypergradient", spy)
    graphs = symmetric(20).numpy()
    model = LDSClassifier(max_epochs=12, graph_rate=2, random_state=0).fit(graphs, [0, 1] * 10)
    assert (len(trained), len(judged), len(trained & judged)) == (16, 4, 0)
    np.testing.assert_array_equal(model.edge_probabilities_, 1 - np.eye(V))


@pytest.mark.parametrize("propagation", ["degree", "neighbors"])
def test_fbnetgen_classifies_over_the_graph_that_it_generates(propagation):
    module, signals, nodes = fbnetgen.FBNetGen(V, 2, propagation).eval(), torch.randn(2, V, 16), symmetric(2)
    memberships = module.memberships(signals)
    graphs = memberships @ memberships.mT
    operator = graphs if propagation == "neighbors" else graphs.sum(dim=2).diag_embed()
    assert_close(module.propagate(memberships, nodes), operator @ nodes)
    targets = torch.eye(2)
    expected = 2 * cross_entropy(module(signals, nodes), targets) + fbnetgen.graph_loss(graphs, targets)
    assert_close(module.loss((signals, nodes), targets), expected)
    module(signals, nodes).sum().backward()
    assert module.memberships[0].gru.weight_ih_l0.grad.any()


@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 0, 3, 3], [0, 1, 2, 2]])
def test_fbnetgen_losses_skip_absent_classes(labels):
    graphs, labels = torch.rand(4, V, V), torch.tensor(labels)
    groups = [graphs[labels == label] for label in labels.unique()]
    within = sum((group - group.mean(dim=0)).abs().mean() for group in groups)
    between = [2 - 2 * (a.mean(dim=0) - b.mean(dim=0)).abs().mean() for a, b in combinations(groups, 2)]
    expected = within + sum(between) / max(1, len(between)) + 1e-4 * graphs.sum()
    assert_close(fbnetgen.graph_loss(graphs, torch.eye(4)[labels]), expected)


def test_kernel_attention_sums_powers_of_a_gaussian_kernel():
    attention, features = kd_transformer.KernelAttention(2), torch.randn(V, 20)
    for parameter in attention.parameters():
        torch.nn.init.normal_(parameter)
    for head, found in enumerate(attention(features[None])[0]):
        kernel = (-attention.log_sharpness[head].exp() * torch.cdist(features, features) ** 2 / 20).exp()
        powers = [w * kernel.matrix_power(n) / V ** (n - 1) for n, w in enumerate(attention.step_weights, start=2)]
        assert_close(found, attention.gain[head] * (0.2 * (kernel + sum(powers))).tanh())


def test_kernel_block_mixes_the_regions_of_one_scan():
    block, features = kd_transformer.KernelBlock(V, 2, 2, 3).eval(), torch.randn(2, V, 2, 9)
    seen = []
    block.attention.register_forward_hook(lambda *args: seen.append(args[-1]))
    block.merge.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    block(features.flatten(0, 1))
    assert_close(seen[1], torch.einsum("bhij,bjct->bihct", seen[0], features).reshape(2 * V, 6, 9))


def test_brainusl_kernel_sums_over_pairs_of_nodes():
    profiles = symmetric(3)
    weights = [1 / (1e-3 + (1 - (-(torch.cdist(rows, rows) ** 2)).exp()).sum(dim=1)) for rows in profiles]
    expected = [
        weights[a]
        @ (-(torch.cdist(profiles[a], profiles[b]) ** 2) / 2).exp()
        @ weights[b]
        / (weights[a].sum() * weights[b].sum()).sqrt()
        for a, b in combinations(range(3), 2)
    ]
    assert_close(brainusl.log_graph_kernel(profiles).exp(), torch.stack(expected))


def test_brainusl_contrast_rewards_close_positives():
    embeddings = torch.tensor([[1.0, 0], [2, 0], [0, 1]])
    found = brainusl.contrastive_loss(embeddings, torch.tensor([True, False, False]))
    assert found.item() == pytest.approx(-np.log((1 + np.exp(1 / 0.4)) / 2))


def test_brainusl_pretrains_without_labels():
    scans = np.random.default_rng(0).standard_normal((8, 40, V))
    model = BrainUSLClassifier(pretraining_epochs=20, max_epochs=1, learning_rate=5e-3, random_state=0)
    first, second = (model.fit(scans, labels).pretraining_history_ for labels in ([0, 1] * 4, [0] * 4 + [1] * 4))
    assert first == second
    assert first[-1]["train_loss"] < first[0]["train_loss"] - 0.05


def test_bnt_pools_around_frozen_orthonormal_centres():
    readout = bnt.BNT(V, 2, n_clusters=100, feedforward_width=8).readout
    assert_close(readout.centers @ readout.centers.T, torch.eye(V))
    assert not list(readout.parameters())
    nodes = 10 * readout.centers[[2, 2, 0]] * torch.tensor([[1], [-2], [1]])
    expected = torch.zeros(V, 8)
    expected[2], expected[0] = nodes[0] + nodes[1], nodes[2]
    assert_close(readout(nodes[None])[0], expected)
