"""A stem is known by what it is."""

import pytest

import stemsmith
from stemsmith.config.stems import model_stems, remainder_name
from stemsmith.published.catalogue import catalogue
from tests.helpers import STEMS

SIX = [*STEMS, "guitar", "piano"]
# Entries whose config is among the references, beside those that ship with theirs.
CONFIGS = {
    "amane_4stems_large": "community/config_MelBand_Roformer_4stems_Large_v1_by_Aname",
    "amane_small": "family_configs/config_melband_roformer_small_by_aname",
    "anvuew_dereverb_bs_384": "community/config_bs_roformer_deverb_8_384dim_10depth",
    "anvuew_dereverb_gentle": "community/config_melband_roformer_dereverb_anvuew",
    "apollo_mp3": "family_configs/next/config_apollo",
    "aufr33_drumsep_6stem": "family_configs/config_drumsep_mdx23c",
    "bandit_plus": "family_configs/next/config_dnr_bandit_bsrnn_multi_mus64",
    "gaborformer": "family_configs/next/gaborformer",
    "msst_htdemucs_vocals": "family_configs/config_vocals_htdemucs",
    "msst_scnet_tran": "family_configs/config_musdb18_scnet_tran",
    "msst_scnet_xl": "family_configs/config_musdb18_scnet_xl",
    "unwa_big_beta5e": "community/config_melband_roformer_big_beta5e",
    "uvr_mdx23c_hq2": "family_configs/model_2_stem_full_band_8k",
    "viperx_vocals_mel": "community/model_mel_band_roformer_ep_3005_sdr_11.4360",
}


def config_of(instruments):
    """A star marks a single target."""
    target = next((name[1:] for name in instruments if name.startswith("*")), None)
    names = [name.lstrip("*") for name in instruments]
    return stemsmith.load_config(
        {"training": {"model_type": "custom", "instruments": names, "target_instrument": target}}
    )


def written(recipe):
    return recipe and "-" * recipe.is_remainder + "+".join(recipe.stems)


@pytest.mark.parametrize(
    ("instruments", "asked", "expected"),
    [
        (["Vocals", "Instrumental"], "vocal", "Vocals"),
        (["*noreverb", "reverb"], "dry", "noreverb"),
        (["dry", "No dry"], "No-Dry", "No dry"),
        (["dry", "No dry"], "other", "No dry"),
        (["*vocals", "other"], "other", "-vocals"),
        (["vocals", "*other"], "instrumental", "other"),
        (["*Instrumental", "Vocals"], "vocal", "-Instrumental"),
        (["*Instrumental", "Vocals"], "no_vocals", "Instrumental"),
        (["*Instrumental", "Bleed"], "vocals", "-Instrumental"),
        (STEMS, "accompaniment", "-vocals"),
        (STEMS, "No Bass", "-bass"),
        (STEMS, "no_other", "-other"),
        (["accordion", "lead-vocal", "vocal"], "lead_vocals", "lead-vocal"),
        (["accordion", "lead-vocal", "vocal"], "no_accordion", "-accordion"),
        (["lead vocal", "backing vocals", "band"], "instrumental", "-lead vocal+backing vocals"),
        (["*drums", "other"], "instrumental", None),
        (["*vocals", "drums", "bass"], "bass", None),
        (STEMS, "no_piano", None),
    ],
)
def test_a_stem_is_found_by_what_it_is(instruments, asked, expected):
    assert written(model_stems(config_of(instruments)).find(asked)) == expected


@pytest.mark.parametrize(
    ("asker", "giver", "expected"),
    [
        (["vocals", "other"], STEMS, "-vocals"),
        (["vocal", "other"], ["Vocals", "other"], "other"),
        (["vocals", "other"], ["*Instrumental", "Vocals"], "Instrumental"),
        (STEMS, SIX, "-drums+bass+vocals"),
        (STEMS, ["vocals", "other"], None),
        (SIX, STEMS, None),
    ],
)
def test_other_is_whatever_its_model_does_not_name(asker, giver, expected):
    assert written(model_stems(config_of(giver)).find_like("other", model_stems(config_of(asker)))) == expected


def test_the_remainder_lacks_the_vocals_however_they_are_spelt():
    assert remainder_name(config_of(["accordion", "bass", "vocal"])) == "instrumental"
    assert remainder_name(config_of(["*vocal", "other"])) == "other"  # Its file has always had this name.


def test_every_stem_that_an_entry_lists_can_be_asked_for(shared):
    configs = {name: shared / f"reference/{file}.yaml" for name, file in CONFIGS.items()}
    configs |= {name: model.config for name, model in catalogue().items() if model.config and "://" not in model.config}
    for name, file in configs.items():
        stems = model_stems(stemsmith.load_config(file, model_type=catalogue()[name].model_type))
        assert all(map(stems.find, catalogue()[name].stems)), name
