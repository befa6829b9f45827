"""An export of ours in another tool, as a module from `(batch, channels, samples)` to stems."""

import torch

from benchmarks.common import use_peers


def in_msst(folder, model_type):
    """With its config."""
    use_peers()
    from msst.utils.settings import get_model_from_config

    model, config = get_model_from_config(model_type, str(folder / "config.yaml"))
    model.load_state_dict(torch.load(folder / "model.ckpt"))
    return model.eval(), config


def in_demucs(folder, config):
    use_peers()
    from demucs.htdemucs import HTDemucs

    options = {key: it for key, it in config.model.items() if key not in ("num_subbands", "use_torch_checkpoint")}
    seconds = config.audio.chunk_size / config.audio.sample_rate
    model = HTDemucs(sources=config.training.instruments, **options | {"segment": seconds, "use_train_segment": True})
    model.load_state_dict(torch.load(folder / "model.ckpt"))
    return model.eval()


class InSplifft(torch.nn.Module):
    """Its BS-RoFormer, which maps a spectrogram to masks, between torch's STFT and inverse."""

    def __init__(self, folder, config):
        super().__init__()
        use_peers()
        from splifft.models import bs_roformer as theirs

        model, head = config.model, config.model.mask_head
        heads = {
            "axial": lambda: theirs.AxialRefinerLargeV2MaskEstimatorConfig("axial_refiner_large_v2", model.axial_depth),
            "hyperace_v1": lambda: theirs.HyperAceResidualV1MaskEstimatorConfig("hyperace_residual_v1"),
            "hyperace_v2": lambda: theirs.HyperAceResidualV2MaskEstimatorConfig("hyperace_residual_v2"),
        }
        keys = "dim depth heads dim_head stft_hop_length time_transformer_depth freq_transformer_depth"
        self.net = theirs.BSRoformer(
            theirs.BSRoformerParams(
                chunk_size=config.audio.chunk_size,
                output_stem_names=tuple(map(str, range(model.num_stems))),
                band_config=theirs.FixedBandsConfig("fixed", tuple(model.freqs_per_bands)),
                mask_estimator=heads[head](),
                **{key: model[key] for key in (*keys.split(), "mlp_expansion_factor")},
            )
        )
        unmatched = self.net.load_state_dict(torch.load(folder / "model.ckpt"), strict=False)
        assert all("rotary_embed" in name for names in unmatched for name in names)  # it has tables of its own
        self.stft = {"n_fft": 2048, "hop_length": model.stft_hop_length, "window": torch.hann_window(2048)}

    def forward(self, mixture):
        batch, channels, samples = mixture.shape
        stft = self.stft | {"window": self.stft["window"].to(mixture.device)}
        spectrum = torch.stft(mixture.flatten(0, 1), **stft, return_complex=True).unflatten(0, (batch, channels))
        rows = spectrum.transpose(1, 2).flatten(1, 2)
        masked = torch.view_as_complex(self.net(torch.view_as_real(rows)).contiguous()) * rows[:, None]
        masked[:, :, :channels] = 0  # as MSST's zero_dc
        by_channel = masked.unflatten(2, (-1, channels)).transpose(2, 3).flatten(0, 2)
        return torch.istft(by_channel, **stft, length=samples).view(batch, -1, channels, samples)
