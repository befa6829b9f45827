"""The files by which audio-separator and Ultimate Vocal Remover (UVR) learn of a model that their lists lack."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

AUDIO_SEPARATOR_LIST = "download_checks.json"

_MDX23C = "MDX23C"
# audio-separator reads its folder's copy of UVR's list in place of the online one, and needs each of these in it.
_LISTS = ("demucs_download", "vr_download", "mdx_download", "mdx_download_vip", "mdx23c_download_vip")
_HASHED_BYTES = 10000 * 1024  # UVR knows a model by the MD5 of this much of its end.


class AppFiles(NamedTuple):
    uvr_hash: str
    texts: dict[str, str]
    """By file name."""


def app_files(weights: Path, uvr_type: str) -> AppFiles:
    with weights.open("rb") as file:
        file.seek(max(0, weights.stat().st_size - _HASHED_BYTES))
        uvr_hash = hashlib.md5(file.read(), usedforsecurity=False).hexdigest()
    entry, is_roformer = {f"{uvr_type}: exported by Stemsmith": {weights.name: "config.yaml"}}, uvr_type != _MDX23C
    lists: dict[str, object] = {f"{name}_list": {} for name in _LISTS}
    lists["roformer_download_list"], lists["mdx23c_download_list"] = (entry, {}) if is_roformer else ({}, entry)
    for_uvr = {"config_yaml": f"{uvr_hash}.yaml", "is_roformer": is_roformer, "model_type": uvr_type}
    contents = {AUDIO_SEPARATOR_LIST: lists, f"{uvr_hash}.json": for_uvr}
    return AppFiles(uvr_hash, {name: json.dumps(content, indent=1) + "\n" for name, content in contents.items()})
