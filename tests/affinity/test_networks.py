"""The affinity networks against direct computations."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skconn.nn.affinity_base import Regions, Trial
from skconn.nn.affinity_paper import BEND, PaperAffinityNetwork
from skconn.nn.affinity_pooled import KERNEL, PooledAffinityNetwork, sliding_windows, split, unexplained
from skconn.nn.runtime import initialize, make_generator


def build(network, n_channels=3):
    return initialize(lambda: network(n_channels), make_generator(0), "cpu").requires_grad_(False)


def regions(n_frames, n_regions, positions=False):
    generator = make_generator(1)
    signals = torch.randn(n_frames, n_regions, generator=generator)
    centres = torch.randn(n_regions, 3, generator=generator) if positions else None
    return Regions(signals, torch.ones(n_frames), torch.ones(n_regions), centres)


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
def test_unexplained_signal_is_a_ridge_residual(shape):
    from sklearn.linear_model import Ridge

    signals = regions(*shape).signals.double()
    fitted = Ridge(alpha=4, fit_intercept=False).fit(signals, signals).predict(signals)
    assert_allclose(unexplained(signals, torch.tensor(0.25)), signals.numpy() - fitted, atol=1e-10)


@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_a_window_bridges_censored_frames_or_stops_at_them(usable):
    values = torch.arange(1.0, len(usable) + 1) * torch.tensor(usable)
    windows = sliding_windows(values[None, :, None], torch.tensor(usable).float(), False)[0, :, :, 0]
    if any(usable):
        bridged = sliding_windows(values[None, :, None], torch.tensor(usable).float())[0, KERNEL // 2, :, 0]
        kept = np.flatnonzero(usable)
        assert_allclose(bridged, np.interp(range(len(usable)), kept, kept + 1), rtol=1e-6)
    for frame, tap in itertools.product(np.flatnonzero(usable), range(KERNEL)):
        source = frame + tap - KERNEL // 2
        reachable = 0 <= source < len(usable) and all(usable[min(frame, source) : max(frame, source) + 1])
        assert windows[tap, frame] == (source + 1 if reachable else 0)


def test_pooled_affinity_is_the_mean_product_of_signal_plus_position_embeddings():
    network, scan = build(PooledAffinityNetwork), regions(20, 4, positions=True)
    residuals = unexplained(scan.signals, network.log_context.exp() / 20)
    filters = network.convolution.weight.unflatten(1, (2, KERNEL))
    filtered = torch.conv1d(torch.stack([scan.signals.T, residuals.T], 1), filters, network.convolution.bias, 1, "same")
    features = network.features(filtered.relu().mT)
    features = (features - features.mean(1, keepdim=True)) / features.std(1, correction=0, keepdim=True)
    embeddings = features + network.position(scan.positions)[:, None]

    affinities = network(scan)
    for i, j in itertools.permutations(range(4), 2):
        expected = network.affinity((embeddings[i] * embeddings[j]).mean(0)).tanh()
        assert_allclose(affinities[:, i, j], expected, atol=1e-4)


def test_pooled_loss_is_the_expected_error_over_all_sets_of_references():
    network, scan = build(PooledAffinityNetwork), regions(24, 4)
    network.gains *= torch.tensor([3.0, -5.0, 8.0])
    trial = network.trial(scan, make_generator(0))
    first, second = split(scan)
    encoded, decoded = (
        (first, second) if torch.allclose(trial.affinities, network(first, trial.rows)) else (second, first)
    )

    errors = torch.zeros(3)
    for channel, kept in itertools.product(range(3), itertools.product([0.0, 1.0], repeat=4)):
        share = network.shares[channel]
        weights = network.gains[channel] * network(encoded)[channel] * torch.tensor(kept)
        chance = share ** sum(kept) * (1 - share) ** (4 - sum(kept))
        errors[channel] += chance * (decoded.signals @ weights.T - decoded.signals).square().mean()
    assert trial.loss == pytest.approx(np.average(errors, weights=1 / network.shares), rel=1e-5)


def test_pooled_reconstruction_of_a_half_ignores_the_target_in_that_half():
    network, scan = build(PooledAffinityNetwork), regions(40, 5)
    before = network.reconstruct(scan)
    scan.signals[:20, 0] *= -1
    after = network.reconstruct(scan)
    assert_allclose(after[:20, 0], before[:20, 0])
    assert not torch.allclose(after[20:, 0], before[20:, 0])


def test_paper_network_has_the_released_layers():
    convolutions = (4 * 32 + 32) + (32 * 4 * 64 + 64) + (64 * 3 * 64 + 64) + (64 * 10 + 10)
    dense = sum((n_in + 1) * n_out for n_in, n_out in [(410, 64), (3, 64), (64, 64), (128, 16), (16, 175), (175, 175)])
    assert sum(weights.numel() for weights in build(PaperAffinityNetwork, 16).parameters()) == convolutions + dense + 17


def test_paper_affinities_and_loss_match_one_pair_at_a_time():
    network, scan = build(PaperAffinityNetwork), regions(175, 3, positions=True)
    signals = scan.signals.T
    embeddings = network.shared(network.signal(signals[:, None]) + network.position(scan.positions))
    affinities, errors = network.encode(scan, scan.indices).permute(2, 0, 1), []
    for i, j in itertools.permutations(range(3), 2):
        affinity = network.affinity(torch.cat([embeddings[i], embeddings[j]])).tanh()
        assert_allclose(affinities[:, i, j], affinity, atol=1e-5)
        for target, reference in (i, j), (j, i):
            rebuilt = network.decoder(network.lift(affinity).tanh() + signals[reference]).tanh()
            errors.append((rebuilt - signals[target]).square().mean())
    assert network.trial(scan, make_generator(0)).loss == pytest.approx(np.mean(errors), rel=1e-5)


@pytest.mark.parametrize("n_frames", [30, 190])
def test_paper_network_averages_its_windows_over_starts_and_signs(n_frames):
    network, scan = build(PaperAffinityNetwork), regions(n_frames, 3, positions=True)
    found = network(scan)
    network.affinity.bias.data += BEND
    windows = [
        replace(scan, signals=sign * scan.signals[(start + torch.arange(175)) % n_frames])
        for start in range(0, n_frames, 4)
        for sign in (1, -1)
    ]
    expected = torch.stack([network.encode(window, scan.indices) for window in windows]).mean(dim=0)
    assert_allclose(found, expected.permute(2, 0, 1) * (1 - torch.eye(3)), atol=1e-5)


def test_paper_networks_of_version_1_average_a_long_scan_over_adjacent_windows():
    network, scan = build(PaperAffinityNetwork), replace(regions(350, 3), bridges_gaps=False)
    first, second = split(scan)
    assert_allclose(network(scan), (network(first) + network(second)) / 2, atol=1e-6)
    assert_allclose(network.reconstruct(scan)[175:], network.reconstruct(second), atol=1e-6)


def test_prior_loss_skips_the_diagonal_dead_regions_and_unknown_pairs():
    network, scan = build(PooledAffinityNetwork), regions(10, 4)
    scan.live[3] = 0
    prior = torch.arange(16.0).view(4, 4)
    prior[2] = prior[:, 2] = torch.nan
    affinities = torch.randn(3, 4, 4, generator=make_generator(0))
    loss = network.prior_loss(scan, Trial(torch.zeros(()), affinities, scan.indices, scan.indices), prior)
    errors = [(network.prior_head(affinities[:, i, j]) - prior[i, j]).item() ** 2 for i, j in [(0, 1), (1, 0)]]
    assert loss == pytest.approx(np.mean(errors))
