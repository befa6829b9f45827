"""How far a trained model's output and gradient in 16 bits agree with fp32, on a real song and a CPU."""

from contextlib import nullcontext
from unittest import mock

import torch

import stemsmith
from benchmarks.common import SHARED, STEMS, case_parser
from benchmarks.networks import agreement
from benchmarks.songs import pick_test_song, read_song

LOSS_SCALE = 1024.0


def output_and_gradient(model, stems, dtype):
    with torch.autocast("cpu", dtype) if dtype else nullcontext():
        output = model(stems.sum(dim=1)).float()
    trainable = [it for it in model.parameters() if it.requires_grad]
    gradients = torch.autograd.grad(LOSS_SCALE * (output - stems).square().mean().log(), trainable)
    return output, torch.cat([it.flatten() for it in gradients])


def as_on_a_gpu():
    """Its norm, whose gain is rounded to 16 bits too."""
    from stemsmith.models.blocks import norm

    return mock.patch.object(norm, "rescale", norm.fused_rescale)


if __name__ == "__main__":
    case_parser(__doc__).parse_args()
    trained = SHARED / "reference/trained"
    model = stemsmith.load(next(trained.glob("weights*")), trained / "config.yaml", "cpu").model
    frames, start = 44100, 529200
    song = read_song(pick_test_song("MusicDelta_Rockabilly", start + frames), frames, start)
    stems = torch.stack([torch.from_numpy(song[stem].T) for stem in STEMS])[None]
    expected = output_and_gradient(model, stems, None)
    for name, kernels in ("the CPU's norm", nullcontext), ("the GPU's norm", as_on_a_gpu):
        for dtype in torch.bfloat16, torch.float16:
            with kernels():
                output, gradient = map(agreement, expected, output_and_gradient(model, stems, dtype))
            print(f"{name}, {dtype}: output {output:.1f} dB, gradient {gradient:.1f} dB", flush=True)
