import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import stemsmith
from stemsmith.config.loading import recipes
from stemsmith.models.band_split.bands import mel_bands
from stemsmith.models.blocks.scan import chunked_scan
from stemsmith.models.blocks.stft import STFT
from stemsmith.models.factory import MODEL_TYPES
from tests.helpers import agreement, every_type, flat, tiny_config


@every_type
@pytest.mark.parametrize("samples", [1, 256, 511, 3000])
def test_one_stem_comes_out_at_the_input_length(model_type, samples):
    model = stemsmith.build_model(tiny_config(model_type, training={"target_instrument": "vocals"})).eval()
    assert model(torch.randn(2, 2, samples)).shape == (2, 1, 2, samples)


def test_chunk_that_is_no_multiple_of_the_hop():
    model = stemsmith.build_model(tiny_config(model={"stft_hop_length": 441}))
    assert model(torch.randn(1, 2, 131584)).shape == (1, 4, 2, 131584)


@given(samples=st.integers(1, 6000) | st.just(3071), hop=st.sampled_from([441, 512, 1024]))
def test_stft_gives_back_every_sample(samples, hop):
    stft, audio = STFT(2048, hop, 2048, normalized=False), torch.randn(1, 2, samples)
    torch.testing.assert_close(stft.inverse(stft(audio), samples), audio, atol=1e-4, rtol=0)


@every_type
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_keeps_the_output_fp32_and_silence_silent(model_type, dtype):
    model = stemsmith.build_model(tiny_config(model_type)).eval()
    mixture = torch.cat([torch.randn(1, 2, 2048), torch.zeros(1, 2, 2048)])
    with torch.autocast("cpu", dtype):
        output = model(mixture)
    assert output.dtype == torch.float32
    assert agreement(model(mixture)[0], output[0]) > 30
    assert not output[1].any()


@every_type
def test_activation_checkpointing_saves_memory_and_changes_nothing(model_type):
    def train_once(recompute):
        torch.manual_seed(0)
        model = stemsmith.build_model(
            tiny_config(model_type, model={"use_torch_checkpoint": recompute, "ff_dropout": 0.2})
        )
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda it: kept.append(it.numel()) or it, lambda it: it):
            loss = model(torch.randn(2, 2, 4096)).square().mean()
        loss.backward()
        return sum(kept), [it.grad for it in model.parameters() if it.requires_grad], flat(model)

    (plain_size, *plain), (lean_size, *lean) = train_once(False), train_once(True)
    torch.testing.assert_close(lean, plain)  # the state includes BatchNorm's statistics
    assert lean_size < plain_size


@every_type
def test_even_masks_start_at_doing_nothing(model_type):
    mixture = torch.randn(1, 2, 8192).diff()  # no DC, which some types clear
    output = stemsmith.build_model(tiny_config(model_type)).eval()(mixture)
    assert agreement(mixture[:, None].expand_as(output) / 4, output) > 12


@given(length=st.integers(1, 40), chunk=st.integers(1, 16), rate=st.sampled_from([0.01, 1.0, 500.0]))
def test_chunked_scan_equals_the_recurrence(length, chunk, rate):
    def random(*shape):
        return torch.rand(*shape, dtype=torch.float64, requires_grad=True)

    x, dt, write, read = random(2, length, 3, 4), random(2, length, 3), random(2, length, 5), random(2, length, 5)
    a = -rate * random(3)
    state, steps = torch.zeros(2, 3, 4, 5), []
    for t in range(length):
        step = dt[:, t, :, None, None]
        state = (step * a[:, None, None]).exp() * state + step * x[:, t, ..., None] * write[:, t, None, None]
        steps.append((state * read[:, t, None, None]).sum(-1))
    expected, ours = torch.stack(steps, dim=1), chunked_scan(x, dt, a, write, read, chunk)

    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(it.sum(), [x, dt, write, read]) for it in (ours, expected)))


def test_linear_attention_in_a_conformer_and_mamba_without_mamba():
    conformer = stemsmith.build_model(tiny_config("mel_band_conformer", model={"linear_conformer_depth": 1}))
    assert "layers.0.0.layers.0.0.temperature" in conformer.state_dict()
    assert conformer(torch.randn(1, 2, 1024)).isfinite().all()
    plain = stemsmith.build_model(tiny_config("bs_mamba2", model={"module_type": "transformer"}))
    assert plain.state_dict().keys() == stemsmith.build_model(tiny_config()).state_dict().keys()


def test_too_many_mel_bands():
    with pytest.raises(stemsmith.UserError, match=r"model\.num_bands \(200\)"):
        mel_bands(200, 44100, 256)


def test_each_type_ships_a_small_and_a_full_recipe():
    assert set(recipes()) == {name + size for name in MODEL_TYPES for size in ("", "_small")}
    for name in recipes():
        assert stemsmith.load_config(name).training.model_type == name.removesuffix("_small")


@every_type
def test_small_recipes_run(model_type):
    assert stemsmith.build_model(f"{model_type}_small")(torch.randn(1, 2, 4096)).shape == (1, 4, 2, 4096)
