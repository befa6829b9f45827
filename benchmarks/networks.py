"""Each type of network at its smallest size, and how closely two networks' outputs agree."""

import torch

import stemsmith
from benchmarks.common import STEMS
from stemsmith.models.factory import MODEL_TYPES

NETWORKS = [*MODEL_TYPES, *(f"{name}+{variant}" for name, spec in MODEL_TYPES.items() for variant in spec.variants)]


def smallest_config(network, overrides):
    """For one of NETWORKS, with four stems in stereo."""
    model_type, _, variant = network.partition("+")
    spec = MODEL_TYPES[model_type]
    sections = {
        "audio": {"chunk_size": 8192},
        "model": spec.tiny(2) | spec.variants.get(variant, {}),
        "training": {"model_type": model_type, "instruments": STEMS, "mask_init": "even"},
        "inference": {"batch_size": 8, "num_overlap": 1},
    }
    return stemsmith.load_config(sections, overrides)


def agreement(expected, ours):
    """The energy of what is expected over that of the error, in dB."""
    expected, ours = (torch.as_tensor(it).detach().cpu().double() for it in (expected, ours))
    assert expected.shape == ours.shape
    return float(20 * torch.log10(expected.norm() / (expected - ours).norm()))
