"""`training.feature_init: magnitudes`."""

import pytest
import torch

import stemsmith
from stemsmith.models.blocks.layers import FeedForward
from tests.helpers import agreement, every_band_split_type, tiny_config

MAGNITUDES = {"feature_init": "magnitudes"}


def built(model_type="bs_roformer", **sections):
    torch.manual_seed(0)
    return stemsmith.build_model(tiny_config(model_type, **sections)).eval()


def first_features(model, bins):
    """What the first feed-forward layer makes of each band's complex bins."""
    first = next(it for it in model.modules() if isinstance(it, FeedForward))
    features = first(model.band_split(torch.view_as_real(bins).flatten(1)))
    return features - features.mean(dim=0)


@pytest.mark.parametrize("model_type", ["bs_roformer", "mel_band_roformer", "bs_conformer", "mel_band_conformer"])
def test_the_first_features_follow_magnitudes_and_not_the_common_phase(model_type):
    def steadiness(**training):
        model = built(model_type, model={"dim": 64}, training=training)
        bins = torch.randn(200, 2 * len(model.bins), dtype=torch.complex64)
        turned = bins * torch.polar(torch.ones(200, 1), 2 * torch.pi * torch.rand(200, 1))
        return agreement(first_features(model, bins), first_features(model, turned))

    assert steadiness() < 0 and steadiness(**MAGNITUDES) > 10


@every_band_split_type
@pytest.mark.parametrize("dim", [16, 15])
def test_any_network_starts_with_its_usual_names_and_every_weight_learns(model_type, dim):
    sizes = {"dim": 16 if model_type == "bs_mamba2" else dim}
    model, usual = built(model_type, model=sizes, training=MAGNITUDES), built(model_type, model=sizes)
    assert {k: v.shape for k, v in model.state_dict().items()} == {k: v.shape for k, v in usual.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):  # the first attention opens in the first step
        optimizer.zero_grad()
        model(torch.randn(1, 2, 4096)).square().mean().backward()
        optimizer.step()
    assert all(it.grad.any() and it.isfinite().all() for it in model.parameters() if it.requires_grad)


def test_mamba_blocks_alone_keep_their_random_weights():
    torch.testing.assert_close(built("bs_mamba2", training=MAGNITUDES).state_dict(), built("bs_mamba2").state_dict())
