"""Other people's models, by name or by address. A name, once released, keeps its meaning."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path, PurePosixPath

from stemsmith.utils.downloads.cache import cache_path, fetch
from stemsmith.utils.downloads.http import Remote, without_secrets
from stemsmith.utils.downloads.hub import NotOnHub, find_on_hub, split_address
from stemsmith.utils.errors import UserError, did_you_mean
from stemsmith.utils.files import PathLike
from stemsmith.utils.log import log


@dataclass(frozen=True)
class Published:
    author: str
    separates: str
    address: str
    sha256: str | None = None


SHIPPED_CONFIGS = Path(str(resources.files("stemsmith.configs")), "published")
_UVR = "https://github.com/TRvlvr/model_repo/releases/download/all_public_uvr_models"
_MSST = "https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download"

MODELS = {
    "kim_vocals": Published(
        "Kim",
        "vocals (Mel-Band RoFormer)",
        "hf://KimberleyJSN/melbandroformer/MelBandRoformer.ckpt",
        "87201f4d31afb5bc79993230fc49446918425574db48c01c405e44f365c7559e",
    ),
    "viperx_vocals": Published(
        "viperx",
        "vocals (BS-RoFormer)",
        f"{_UVR}/model_bs_roformer_ep_317_sdr_12.9755.ckpt",
        "5b84f37e8d444c8cb30c79d77f613a41c05868ff9c9ac6c7049c00aefae115aa",
    ),
    "anvuew_dereverb": Published(
        "anvuew",
        "dry sound from reverb (Mel-Band RoFormer)",
        "hf://anvuew/dereverb_mel_band_roformer/dereverb_mel_band_roformer_anvuew_sdr_19.1729.ckpt",
        "9262877b87e9ebb0fb808a456b0a411fa677f5df31c8383c1254af531c078970",
    ),
    "becruily_karaoke": Published(
        "becruily",
        "lead vocals from the backing (Mel-Band RoFormer)",
        "hf://becruily/mel-band-roformer-karaoke/mel_band_roformer_karaoke_becruily.ckpt",
        "d3aa262ac01df870b9fc033e9c7b6cad33fe04fc9c148b6c40841326a515a0e0",
    ),
    "msst_4stems": Published(
        "the MSST project",
        "drums, bass, other and vocals (BS-RoFormer)",
        f"{_MSST}/v1.0.12/model_bs_roformer_ep_17_sdr_9.6568.ckpt",
    ),
    "msst_mamba2_vocals": Published(
        "the MSST project",
        "vocals (BS-Mamba2)",
        f"{_MSST}/v1.0.19/bs_mamba2_vocals.ckpt",
    ),
}


def locate(location: PathLike) -> Path:
    """The local file for a path, a model's name, an hf:// address or a URL, downloaded if need be."""
    text = os.fspath(location)
    if text.lower().startswith(("hf://", "http://", "https://")):
        return _fetch(text)
    if _is_local(text):
        return Path(text)
    if model := MODELS.get(text):
        log.info(f"{text} is by {model.author}, from {model.address}. Its licence is its author's.")
        return _fetch(model.address, model.sha256)
    if re.fullmatch(r"[\w-]+", text) and (advice := did_you_mean(text.lower(), MODELS)):
        raise UserError(f"{text} is neither a file nor a published model.{advice} `stemsmith models` lists them.")
    return Path(text)


def published_config(location: PathLike, needed: bool = True) -> Path | None:
    """A named model's shipped config, or the YAML beside a file on the Hub. Unless needed, the Hub is asked once."""
    text = os.fspath(location)
    if text in MODELS and not _is_local(text):
        return SHIPPED_CONFIGS / f"{text}.yaml"
    if not text.startswith("hf://"):
        return None
    # Kept with these weights, since a config.yaml that one file fell back on need not be right for its neighbour.
    weights = cache_path(text)
    if (has_none := weights.with_name(".no_config")).exists() and not needed:
        return None
    try:
        return fetch(weights.with_name(f"{weights.name}.yaml"), lambda: _find_config(text))
    except NotOnHub:
        with suppress(OSError):
            has_none.touch()
    except UserError as error:
        log.warning(f"No config is cached for this model. {error}")
    return None


def _is_local(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (pathlib raises on odd names)


def _fetch(address: str, sha256: str | None = None) -> Path:
    def find() -> Remote:
        if address.startswith("hf://"):
            return find_on_hub(address, sha256)
        return Remote(without_secrets(address), address, sha256)

    return fetch(cache_path(address), find, sha256)


def _find_config(address: str) -> Remote:
    repo, file = split_address(address)
    weights = PurePosixPath(file)
    for name in (f"{weights.stem}.yaml", f"{weights.stem}.yml", "config.yaml"):
        with suppress(NotOnHub):
            return find_on_hub(f"hf://{repo}/{weights.parent / name}")
    raise NotOnHub(f"{address} has no YAML beside it.")
