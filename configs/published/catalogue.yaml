# Published models, by name. docs/reference/keys.md describes the keys, and docs/how-to/published-models.md how to add entries of your own.
# The facts are from the models' authors and from public lists, which that page names. No link has been tried.
# A name that has been released keeps its weights: give a better model a new one.

amane_4stems:
  model_type: bs_roformer
  authors: [shintaro]
  job: separation
  stems: [vocals, drums, bass, other]
  weights: https://mega.nz/file/Pwp32DrY#Kyl5sK3j6l5kXCe7Br52gN2CXn9c8N6lzOYT1g0FOS0
  config: https://mega.nz/file/GwY1TQoB#UmeMGO2BBtgrUXkmXXQQVXqwR_hwxaAmkycDr-fitWg
  needs_browser: true

amane_4stems_large:
  model_type: mel_band_roformer
  authors: [amane]
  date: '2025-04-12'
  job: separation
  stems: [drums, bass, other, vocals]
  weights: hf://Aname-Tommy/melbandroformer4stems/mel_band_roformer_4stems_large_ver1.ckpt
  config: hf://Aname-Tommy/melbandroformer4stems/config_large.yaml
  sha256: a2ca1ac95e203d2630994c3d4a0cebabd7160e70bb010adab794843340fb704f
  bytes: 3764030874

amane_4stems_rehost:
  model_type: bs_roformer
  authors: [shintaro]
  job: separation
  stems: [vocals, drums, bass, other]
  note: said to be amane_4stems at an address that needs no browser; no hash shows that
  weights: hf://RareSirMix/AIModelRehosting/Amane4stem_bs_roformer.ckpt
  config: hf://RareSirMix/AIModelRehosting/Amane4stem_bs_roformer.yaml

amane_fullness_vocals:
  model_type: mel_band_roformer
  authors: [amane]
  date: '2025-02-23'
  job: separation
  stems: [vocals]
  weights: hf://Aname-Tommy/MelBandRoformers/FullnessVocalModel.ckpt
  config: hf://Aname-Tommy/MelBandRoformers/config.yaml
  sha256: a64a27a672b457de23d9decd1fc7b58b0664a9f4f24bb43af154708e2ef07d2f
  bytes: 913090472

amane_small:
  model_type: mel_band_roformer
  authors: [amane]
  date: '2025-02-11'
  job: separation
  stems: [instrumental]
  weights: hf://Aname-Tommy/Mel_Band_Roformer_small/mel_band_roformer_small.ckpt
  config: hf://Aname-Tommy/Mel_Band_Roformer_small/config.yaml
  sha256: 20cc592a9dff7dc34a3fb0bf399cd68c950b03ff5f334725e74feb3d0186272f
  bytes: 202573672

aname_4stems_huge_v1:
  model_type: scnet
  authors: [aname]
  date: '2026-01-11'
  job: separation
  stems: [drums, bass, other, vocals]
  licence: Apache-2.0
  weights: hf://Aname-Tommy/Huge-SCNet-4stems/huge_scnet_4stems_v1.pt
  config: hf://Aname-Tommy/Huge-SCNet-4stems/config.yaml
  sha256: d8262daa68e8567638b4a15dbe97f5f2103c180feb51e2b8fcc65af7a6fce608
  bytes: 261351656

aname_4stems_xl:
  model_type: mel_band_roformer
  authors: [aname]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: hf://Aname-Tommy/melbandroformer4stems/mel_band_roformer_4stems_xl_ver1.ckpt
  config: hf://Aname-Tommy/melbandroformer4stems/config_xl.yaml
  bytes: 6411087858

aname_duality_v1:
  model_type: mel_band_roformer
  authors: [aname]
  job: separation
  stems: [vocals]
  weights: hf://Aname-Tommy/Mel-Band-Roformer_Duality/duality_v1.ckpt
  config: hf://Aname-Tommy/Mel-Band-Roformer_Duality/config_v1.yaml
  bytes: 913043907

anvuew_dereverb:
  model_type: mel_band_roformer
  authors: [anvuew]
  date: '2024-09-03'
  job: dereverb
  stems: [dry]
  licence: GPL-3.0
  weights: hf://anvuew/dereverb_mel_band_roformer/dereverb_mel_band_roformer_anvuew_sdr_19.1729.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/dereverb_mel_band_roformer_anvuew_sdr_19.1729.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/dereverb_mel_band_roformer_anvuew_sdr_19.1729.ckpt
  config: anvuew_dereverb.yaml
  sha256: 9262877b87e9ebb0fb808a456b0a411fa677f5df31c8383c1254af531c078970
  bytes: 913107578

anvuew_dereverb_bs:
  model_type: bs_roformer
  authors: [anvuew]
  date: '2026-02-13'
  job: dereverb
  stems: [dry]
  licence: GPL-3.0
  weights: hf://anvuew/dereverb_bs_roformer/dereverb_bs_roformer_anvuew_sdr_22.5050.ckpt
  config: hf://anvuew/dereverb_bs_roformer/config.yaml
  sha256: b4dfa4c4aa251c0afc303e5d512d904a1c2255e51d8d0dbfbddb18d740563d42
  bytes: 204496717

anvuew_dereverb_bs_384:
  model_type: bs_roformer
  authors: [anvuew]
  job: dereverb
  stems: [dry]
  licence: GPL-3.0
  weights: hf://anvuew/dereverb_bs_roformer/archive/deverb_bs_roformer_8_384dim_10depth.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/deverb_bs_roformer_8_384dim_10depth.ckpt
  config: hf://anvuew/dereverb_bs_roformer/archive/deverb_bs_roformer_8_384dim_10depth.yaml
  sha256: 9c38653aaa5e49f2f7b84dd3be2b6b679e0cbea23978e6b48389ee6f0a914768
  bytes: 361499604

anvuew_dereverb_gentle:
  model_type: mel_band_roformer
  authors: [anvuew]
  date: '2024-09-03'
  job: dereverb
  stems: [dry]
  licence: GPL-3.0
  weights: hf://anvuew/dereverb_mel_band_roformer/dereverb_mel_band_roformer_less_aggressive_anvuew_sdr_18.8050.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/dereverb_mel_band_roformer_less_aggressive_anvuew_sdr_18.8050.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/dereverb_mel_band_roformer_less_aggressive_anvuew_sdr_18.8050.ckpt
  config: hf://anvuew/dereverb_mel_band_roformer/dereverb_mel_band_roformer_anvuew.yaml
  sha256: 0db8f1b41c00cead1112e967262a12802fd32e76c0c3a8eb207e772bae25d07b
  bytes: 913107578

anvuew_dereverb_mono:
  model_type: mel_band_roformer
  authors: [anvuew]
  date: '2025-02-07'
  job: dereverb
  stems: [dry]
  licence: GPL-3.0
  weights: hf://anvuew/dereverb_mel_band_roformer/dereverb_mel_band_roformer_mono_anvuew_sdr_20.4029.ckpt
  config: hf://anvuew/dereverb_mel_band_roformer/dereverb_mel_band_roformer_anvuew.yaml
  sha256: f099ee717eb57fb0ad5eb0e7c9ad6787c36168140b61ce2b158b90c2c4ecee79
  bytes: 913097978

anvuew_dereverb_room_mono:
  model_type: bs_roformer
  authors: [anvuew]
  date: '2025-09-10'
  job: dereverb
  stems: [dry]
  weights: hf://anvuew/dereverb_room/dereverb_room_anvuew_sdr_13.7432.ckpt
  config: hf://anvuew/dereverb_room/dereverb_room_anvuew.yaml
  sha256: 2edec521f09e26341c1923dc82c8c52dbc86478b42b9999f679535743c970cb3
  bytes: 118128452

anvuew_karaoke:
  model_type: bs_roformer
  authors: [anvuew]
  date: '2025-10-17'
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  licence: GPL-3.0
  weights: hf://anvuew/karaoke_bs_roformer/karaoke_bs_roformer_anvuew.ckpt
  config: hf://anvuew/karaoke_bs_roformer/karaoke_bs_roformer_anvuew.yaml
  sha256: 206d04757cb5f75ca3b55f8a0a48f5c26aa2351d4ff3c7adbfc9affa30ea3ae4
  bytes: 204486925

anvuew_voc_mag:
  model_type: bs_roformer
  authors: [anvuew]
  date: '2026-03-12'
  job: separation
  stems: [vocals]
  licence: GPL-3.0
  weights: hf://anvuew/BS_RoFormer_mag/bs_roformer_mag_anvuew.ckpt
  config: hf://anvuew/BS_RoFormer_mag/config.yaml
  sha256: 16792de7af1a5d5293debec24d4566b13b645e6707776234409cce7697ea933d
  bytes: 204502577

anvuew_vocals:
  model_type: bs_roformer
  authors: [anvuew]
  date: '2025-11-09'
  job: separation
  stems: [vocals]
  licence: GPL-3.0
  weights: hf://anvuew/BS-RoFormer/bs_roformer_anvuew_sdr_12.45.ckpt
  config: hf://anvuew/BS-RoFormer/config.yaml
  sha256: 8d0f72ad0ac4154f5f4c3cdf230880bbb9a5bd01dc610241a2abfe787f0d7784
  bytes: 204485563

anvuew_vocals_ft1:
  model_type: bs_roformer
  authors: [anvuew]
  date: '2026-04-17'
  job: separation
  stems: [vocals]
  licence: GPL-3.0
  weights: hf://anvuew/BS-RoFormer/bs_roformer_ft1_anvuew_sdr_12.55.ckpt
  config: hf://anvuew/BS-RoFormer/config.yaml
  sha256: 60347271e8493fdff28ef558c3b2297afb869a1f4462594ed548038264bec395
  bytes: 204493312

apollo_mp3:
  model_type: apollo
  authors: [Kai Li, Yi Luo]
  job: restoration
  stems: [restored]
  note: mends MP3s of 24 to 128 kbit/s; the licence is its repository's
  licence: CC-BY-SA-4.0
  weights: hf://JusperLee/Apollo/pytorch_model.bin
  sha256: 99d9af7f1ff20e63c393035513a655392818d66b4d7fc23d658175c1f15e8d76
  bytes: 66541845

apollo_universal:
  model_type: apollo
  authors: [Lew]
  job: restoration
  stems: [restored]
  note: a wider Apollo, for lossy audio of any kind; Apollo's own repository is CC-BY-SA-4.0
  weights: https://github.com/deton24/Lew-s-vocal-enhancer-for-Apollo-by-JusperLee/releases/download/uni/apollo_model_uni.ckpt
  sha256: 11433256eca90143d32f1108d156ac756fd0201fbc69e5f736def4062fb52186
  bytes: 146867952

aufr33_decrowd:
  model_type: mel_band_roformer
  authors: [aufr33, viperx]
  date: '2024-06-07'
  job: decrowd
  stems: [crowd]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.4/mel_band_roformer_crowd_aufr33_viperx_sdr_8.7144.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/mel_band_roformer_crowd_aufr33_viperx_sdr_8.7144.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_crowd_aufr33_viperx_sdr_8.7144.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.4/model_mel_band_roformer_crowd.yaml
  sha256: ca8799531fe51c94172cc047226209ed48bf7d8c02e04671795a15d2a1c318af
  bytes: 913096801

aufr33_denoise:
  model_type: mel_band_roformer
  authors: [aufr33]
  date: '2024-08-02'
  job: denoise
  stems: [dry]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.7/denoise_mel_band_roformer_aufr33_sdr_27.9959.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/denoise_mel_band_roformer_aufr33_sdr_27.9959.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/denoise_mel_band_roformer_aufr33_sdr_27.9959.ckpt
  former_weights: hf://jarredou/aufr33_MelBand_Denoise/denoise_mel_band_roformer_aufr33_sdr_27.9959.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.7/model_mel_band_roformer_denoise.yaml
  former_config: hf://jarredou/aufr33_MelBand_Denoise/model_mel_band_roformer_denoise.yaml
  sha256: 7c1c39191edc34e942ca7f2346ce6b6c0e1208a5f76349ffce6f696bd12910de
  bytes: 913097300

aufr33_denoise_aggr:
  model_type: mel_band_roformer
  authors: [aufr33]
  date: '2024-08-02'
  job: denoise
  stems: [dry]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.7/denoise_mel_band_roformer_aufr33_aggr_sdr_27.9768.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/denoise_mel_band_roformer_aufr33_aggr_sdr_27.9768.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/denoise_mel_band_roformer_aufr33_aggr_sdr_27.9768.ckpt
  former_weights: hf://jarredou/aufr33_MelBand_Denoise/denoise_mel_band_roformer_aufr33_aggr_sdr_27.9768.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.7/model_mel_band_roformer_denoise.yaml
  former_config: hf://jarredou/aufr33_MelBand_Denoise/model_mel_band_roformer_denoise.yaml
  sha256: a25e3b233722cd81e2de7b8e798a3fef29d4b9799ccacda60b0dc958a1e2a5bb
  bytes: 913097300

aufr33_denoise_average:
  model_type: mel_band_roformer
  authors: [aufr33]
  job: denoise
  stems: [clean]
  weights: https://mega.nz/file/vM4mHTYQ#f_uCxxS_olfTR4iAsOc-XS6sfUecfbF-ZKXrk3IjbnY
  config: https://drive.google.com/file/d/1uwInhwgjOMIdOMTgj_oNR_dmaq7E-b3g/view?usp=sharing
  needs_browser: true

aufr33_dereverb:
  model_type: mdx23c
  authors: [aufr33, jarredou]
  date: '2024-08-27'
  job: dereverb
  stems: [dry, no_dry]
  weights: hf://Sucial/MSST-WebUI/All_Models/single_stem_models/dereverb_mdx23c_sdr_6.9096.ckpt
  mirrors:
  - hf://dshdaaf/separation-models/DE/DE-REVERB-MDX23C_by_aufr33_jarredou/dereverb_mdx23c_sdr_6.9096.ckpt
  former_weights: hf://jarredou/aufr33_jarredou_MDXv3_DeReverb/dereverb_mdx23c_sdr_6.9096.ckpt
  config: hf://Eddycrack864/audio-separator-models/mdx23c/config_dereverb_mdx23c.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/DE/DE-REVERB-MDX23C_by_aufr33_jarredou/config_dereverb_mdx23c.yaml
  former_config: hf://jarredou/aufr33_jarredou_MDXv3_DeReverb/config_dereverb_mdx23c.yaml
  sha256: eae2471b707758d74db38ac1b1d5800e12f57c4e9d1ebbb2faf004b8e086e914
  bytes: 448098867

aufr33_drumsep_6stem:
  model_type: mdx23c
  authors: [aufr33, jarredou]
  date: '2024-07-03'
  job: drumsep
  stems: [kick, snare, toms, hh, ride, crash]
  note: splits drums
  weights: hf://Sucial/MSST-WebUI/All_Models/multi_stem_models/aufr33-jarredou_DrumSep_model_mdx23c_ep_141_sdr_10.8059.ckpt
  mirrors:
  - hf://dshdaaf/separation-models/DRUMSEP/DRUMSEP-MDX23C_DrumSep_6stem_by_aufr33_jarredou/aufr33-jarredou_DrumSep_model_mdx23c_ep_141_sdr_10.8059.ckpt
  former_weights: https://github.com/jarredou/models/releases/download/aufr33-jarredou_MDX23C_DrumSep_model_v0.1/aufr33-jarredou_DrumSep_model_mdx23c_ep_141_sdr_10.8059.ckpt
  config: hf://Politrees/UVR_resources/models/MDX23C/config_drumsep_mdx23c.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/DRUMSEP/DRUMSEP-MDX23C_DrumSep_6stem_by_aufr33_jarredou/config_drumsep_mdx23c.yaml
  former_config: https://github.com/jarredou/models/releases/download/aufr33-jarredou_MDX23C_DrumSep_model_v0.1/aufr33-jarredou_DrumSep_model_mdx23c_ep_141_sdr_10.8059.yaml
  sha256: d2a4aa53eb584d21eead358a4e66d1882ad182911be018f052b5da73be9096d0
  bytes: 437652699

aufr33_karaoke:
  model_type: mel_band_roformer
  authors: [aufr33, viperx]
  date: '2024-08-16'
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://Sucial/MSST-WebUI/All_Models/vocal_models/model_mel_band_roformer_karaoke_aufr33_viperx_sdr_10.1956.ckpt
  mirrors:
  - hf://Eddycrack864/audio-separator-models/roformers/mel_band_roformer_karaoke_aufr33_viperx_sdr_10.1956.ckpt
  - hf://dshdaaf/separation-models/KARAOKE/KARAOKE-MelBand-Roformer_by_aufr33_viperx/mel_band_roformer_karaoke_aufr33_viperx_sdr_10.1956.ckpt
  former_weights: hf://jarredou/aufr33-viperx-karaoke-melroformer-model/mel_band_roformer_karaoke_aufr33_viperx_sdr_10.1956.ckpt
  config: https://github.com/deton24/Colab-for-new-MDX_UVR_models/releases/download/v1.0.0/config_mel_band_roformer_karaoke.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/KARAOKE/KARAOKE-MelBand-Roformer_by_aufr33_viperx/config_mel_band_roformer_karaoke.yaml
  former_config: hf://jarredou/aufr33-viperx-karaoke-melroformer-model/config_mel_band_roformer_karaoke.yaml
  sha256: 1de20d459332fe8869aeb01327a31df0032262706e1365114e852dc271779813
  bytes: 913096801

aufr33_male_female_beta:
  model_type: bs_roformer
  authors: [aufr33]
  date: '2025-01-08'
  job: separation
  stems: [male, female]
  weights: hf://RareSirMix/AIModelRehosting/bs_roformer_male_female_by_aufr33_sdr_7.2889.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/bs_roformer_male_female_by_aufr33_sdr_7.2889.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/bs_roformer_male_female_by_aufr33_sdr_7.2889.ckpt
  - hf://dshdaaf/separation-models/VOCALS/VOCALS-Male_Female-BS-RoFormer_Male_Female_Beta_7_2889_by_aufr33/bs_roformer_male_female_by_aufr33_sdr_7.2889.ckpt
  config: hf://Sucial/Chorus_Male_Female_BS_Roformer/config_chorus_male_female_bs_roformer.yaml
  sha256: 3cf11736d1b42a11ae55d8299316585921477dd2a671b24b663660846ca9861b
  bytes: 527119779

bandit_plus:
  model_type: bandit
  authors: [Karn N. Watcharasupat]
  job: separation
  stems: [speech, music, effects]
  note: for film sound; trained on DnR; the licence is as third parties report it
  licence: CC-BY-NC-4.0
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.3/model_bandit_plus_dnr_sdr_11.47.chpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.3/config_dnr_bandit_bsrnn_multi_mus64.yaml
  sha256: c48284779f7d1258a6527d3aaa18a532d45c1f506e2dcc25d5ab179a8c5e2573
  bytes: 148891175

bandit_v2_multi:
  model_type: bandit_v2
  authors: [Karn N. Watcharasupat]
  job: separation
  stems: [speech, music, sfx]
  note: for film sound in many languages; trained on DnR v3; the licence is as third parties report it
  licence: CC-BY-SA-4.0
  weights: https://zenodo.org/records/12701995/files/checkpoint-multi.ckpt
  config: bandit_v2_multi.yaml
  sha256: abcfccf65446752a057f4a302c941479a54b7560ebf8d7bca039d2ea98e64cfc
  bytes: 446680129

becruily_deux:
  model_type: mel_band_roformer
  authors: [becruily]
  date: '2025-12-29'
  job: separation
  stems: [vocals, instrumental]
  licence: CC-BY-NC-4.0
  weights: hf://becruily/mel-band-roformer-deux/becruily_deux.ckpt
  config: hf://becruily/mel-band-roformer-deux/config_deux_becruily.yaml
  sha256: 10255c02295bf3e3865d4ee50ff752d7b19b124ed5fd93b147babc4333eda3aa
  bytes: 435006815

becruily_frazer_karaoke:
  model_type: bs_roformer
  authors: [becruily, frazer]
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://becruily/bs-roformer-karaoke/bs_roformer_karaoke_frazer_becruily.ckpt
  config: hf://becruily/bs-roformer-karaoke/config_karaoke_frazer_becruily.yaml
  sha256: eb90ee24c1154d83fbcfd27e96182f19e061557cc6e4746953125e08c29389f9
  bytes: 204436907

becruily_guitar:
  model_type: mel_band_roformer
  authors: [becruily]
  date: '2025-05-20'
  job: separation
  stems: [guitar]
  weights: hf://becruily/mel-band-roformer-guitar/becruily_guitar.ckpt
  config: hf://becruily/mel-band-roformer-guitar/config_guitar_becruily.yaml
  sha256: 83472bbf125774af5282d2e0b86df89eaf2dd45e8a4ec8d68e820ebf3e42a83c
  bytes: 45142183

becruily_instrumental:
  model_type: mel_band_roformer
  authors: [becruily]
  date: '2024-12-27'
  job: separation
  stems: [instrumental]
  weights: hf://becruily/mel-band-roformer-instrumental/mel_band_roformer_instrumental_becruily.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/mel_band_roformer_instrumental_becruily.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_instrumental_becruily.ckpt
  config: hf://becruily/mel-band-roformer-instrumental/config_instrumental_becruily.yaml
  sha256: a8da6632a1c25efb1c9be783ce9ea367d226d4b918cd6c3717c8b1d7a396041d
  bytes: 913106900

becruily_karaoke:
  model_type: mel_band_roformer
  authors: [becruily]
  date: '2025-04-15'
  job: karaoke
  stems: [vocals, instrumental]
  note: its vocals are the lead alone
  weights: hf://becruily/mel-band-roformer-karaoke/mel_band_roformer_karaoke_becruily.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_karaoke_becruily.ckpt
  config: becruily_karaoke.yaml
  sha256: d3aa262ac01df870b9fc033e9c7b6cad33fe04fc9c148b6c40841326a515a0e0
  bytes: 1719139254

becruily_vocals:
  model_type: mel_band_roformer
  authors: [becruily]
  date: '2024-12-27'
  job: separation
  stems: [vocals]
  weights: hf://becruily/mel-band-roformer-vocals/mel_band_roformer_vocals_becruily.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/mel_band_roformer_vocals_becruily.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_vocals_becruily.ckpt
  config: hf://becruily/mel-band-roformer-vocals/config_vocals_becruily.yaml
  sha256: a05961310cc55fbb901290c2e8be02682942f73522b6ac76bf2ec11e347ed95a
  bytes: 913107578

chencfd_guitar:
  model_type: mel_band_roformer
  authors: [chencfd]
  date: '2026-01-23'
  job: separation
  stems: [guitar]
  weights: https://github.com/chenCFD/Guitar_Source_Separation/releases/download/v1.0/model_mel_band_roformer_ep_314_sdr_7.9825.ckpt
  config: https://github.com/chenCFD/Guitar_Source_Separation/releases/download/v1.0/config_moisesdb_mel_band_roformer_guitar.yaml
  sha256: 1a81a87b46eed215c051579ac5cff3b139bfdfb9fa3bf4666df059ef87404d14
  bytes: 276726667

drypaintman_duet:
  model_type: mel_band_roformer
  authors: [drypaintman]
  date: '2026-05-12'
  job: separation
  stems: [vocals1, vocals2]
  weights: hf://DryPaintMan/MelBandRoformer-Duet/model_mel_band_roformer_ep_0_sdr_7.9319_fixed.ckpt
  config: hf://DryPaintMan/MelBandRoformer-Duet/config_mel_band_roformer_duet_dual-mlp2.yaml
  sha256: 9ae8ae1a7d2fab0a7c405fee27ac8332702a31d689de58c9fb6f63b30410832b
  bytes: 630204333

fruit_sw:
  model_type: bs_roformer
  authors: [fruit]
  date: '2025-05-28'
  job: separation
  stems: [bass, drums, other, vocals, guitar, piano]
  note: its trainer and licence are unknown
  weights: hf://undef13/splifft/roformer-fp16.pt
  config: fruit_sw.yaml
  sha256: 06fd1dbadac852fca293f306b1791aac4f8e01cb37ea682485a644ee692aa58b
  bytes: 350420195

fruit_sw_fixed:
  model_type: bs_roformer
  authors: [fruit]
  job: separation
  stems: [bass, drums, other, vocals, guitar, piano]
  note: fruit_sw in another file, with MSST's parameter names; its trainer and licence are unknown
  weights: hf://enerjazzer/BS-ROFO-SW-Fixed/BS-Rofo-SW-Fixed.ckpt
  mirrors:
  - hf://dshdaaf/separation-models/6STEMS/6STEMS-BS-Roformer-SW/BS-Rofo-SW-Fixed.ckpt
  config: fruit_sw.yaml
  sha256: 24e7d35ee9c64415673d3fd33e06a67cac2c103c5df6267ba1576459c775916e
  bytes: 699412152

gaborformer:
  model_type: gaborformer
  authors: [sevagh]
  job: separation
  stems: [vocals, drums, bass, other]
  note: trained on MUSDB18-HQ alone; stored in fp16
  licence: non-commercial use only
  weights: https://huggingface.co/sevagh/gaborformer/resolve/v1.0.0/gaborformer-fp16.safetensors
  sha256: cd586fa45a551adf4d1fc3025cd415b16917e9de5e603e379bf9b10e5be88c4a
  scores:
  - test_set: MUSDB18-HQ test (cSDR)
    source: https://github.com/sevagh/gaborformer
    sdr: {vocals: 12.05, drums: 12.18, bass: 12.27, other: 9.34}

gaborformer_fp32:
  model_type: gaborformer
  authors: [sevagh]
  job: separation
  stems: [vocals, drums, bass, other]
  note: the same weights unrounded, at twice the size
  licence: non-commercial use only
  weights: https://huggingface.co/sevagh/gaborformer/resolve/v1.0.0/gaborformer-fp32.safetensors
  sha256: f2e905f4fe927bff1adb24118d67efffdfdf628baa61c3fbdfb418f291d367e1
  scores:
  - test_set: MUSDB18-HQ test (cSDR)
    source: https://github.com/sevagh/gaborformer
    sdr: {vocals: 12.05, drums: 12.18, bass: 12.27, other: 9.34}

gabox_denoisedebleed:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-12'
  job: denoise
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/denoisedebleed.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 91aa7a546ed2e93482e4629c982d35b0d258bb3de6eeab497fd91658cc86c7fd
  bytes: 913026650

gabox_flowers_v10:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2026-01-04'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gaboxFlowersV10.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/v10.yaml
  sha256: fe3aa51927beb60ff345b8b672c11760fb8bdaa6039d8c61631416a5b4f7a047
  bytes: 489571079

gabox_inst_fv4:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-10-05'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_Fv4.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: b03d9bf0fc643dabf006dee38fd798140b4884c1b65c573b4488c1a2a876ad84
  bytes: 913091027

gabox_inst_fv7b:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-11-22'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/inst_fv7b.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 3cf9538616c835575eb07bef1fe4550b2406c852919a5644d22e9ae84a2ec6ba
  bytes: 913030778

gabox_inst_fv8b:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-06-02'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/Inst_FV8b.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 5a28f79ae38b92caaeb37c5ccdf3912316b135414353ec0d5553d507e3de8ef7
  bytes: 913027055

gabox_inst_fv9:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-12-23'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/Inst_GaboxFv9.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 068d29a54e71f69ed871ca410e09b9877e153ad1439e825bd093573ea4de5762
  bytes: 913091027

gabox_inst_fvx:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-28'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/Inst_GaboxFVX.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 545ef13b0cdbac505818a38db98e09c54e7c03ea17b4e0c895a531bfa352fa59
  bytes: 913026650

gabox_inst_gaboxbv3:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-03-04'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gaboxBv3.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 5578545e094e584835b3184310ed1b12072f15d4b6ed8f4359ecc17358a66676
  bytes: 913026650

gabox_inst_gaboxfv3:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-01-26'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gaboxFv3.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: fbb229209a8942d34664e19d2f4862e357ea3108a4e8c04b69aa0aba523a4481
  bytes: 913026650

gabox_inst_gaboxfv7z:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-06-20'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/Inst_GaboxFv7z.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: ef229f0dcd370c1767e4292981c59e5248814da45f32bfacebcc0f28adaa30a1
  bytes: 913031195

gabox_inst_gaboxfv8:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-05-20'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/Inst_GaboxFv8.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 50bfa127d21f419e0da89730867d28c7ac4484c9473e6f313d036bc8b429df80
  bytes: 913026650

gabox_inst_v3:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-08'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox3.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: f9ec9f299cf617bf6afe1c382f4b0761cd9bee78323da94889951812328e10fb
  bytes: 913026650

gabox_inst_v7n:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-28'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/INSTV7N.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: b0ca36af5d1314be46b56c8a53b6be02f98511fa5d7e3e196fd895755e65be3c
  bytes: 913026650

gabox_instv10_experimental:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-03-05'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/INSTV10.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 6eb987c3fd93c66adfea2e4284d1da668e80a98f75b6436b4be454780a728182
  bytes: 913026650

gabox_instv5:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-01-27'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/INSTV5.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 38e935cf1e97afcc1de84d0bdb87dd8090bad530fa0df28e707d16448e1d38e2
  bytes: 913026650

gabox_instv5n:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-12'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/INSTV5N.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 175203923fac3e52ae00e7e37d41e8a7fef5020b6ee4e4144f4786daabc54b34
  bytes: 913026650

gabox_instv6:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-08'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/INSTV6.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 677951b8556a27abe32e39705640638826e78101fa901a51ad73d20522be6d25
  bytes: 913026650

gabox_instv6n:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-16'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/INSTV6N.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 802f3e5d183d7c4b50dea147c320e61634f5be6ff55fa899fdebeaf0f3cf7f42
  bytes: 913026650

gabox_instv7:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-27'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/Inst_GaboxV7.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: e725a860176acb475d983a1ddd9c1a99a619c69cc9ceda808dd294d10db746a5
  bytes: 913026650

gabox_instv7_beta:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-26'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/instv7beta.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 1b4f12d81fd7fb02f38609216d59f0e42b3dca655fd90ca275ab5321b3e4d9aa
  bytes: 913026650

gabox_instv7_beta2:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-27'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/instv7beta2.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 11dcd18b2bca5ff189924145a52c9e1a145632c7659aac59b239221dca4f1703
  bytes: 913026650

gabox_instv7_beta3:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-27'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/instv7beta3.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: bc33cc26ab805b057e47a753241bc17102564af4bc1c0e76364f3bb6a31c09d2
  bytes: 913026650

gabox_instv7plus:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-05-31'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/instv7plus.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 7baf1aab873e534a186e2dcf6e64bebad2dbf3e2c49337729487294539118232
  bytes: 913031195

gabox_instv8n:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-03-25'
  job: separation
  stems: [instrumental]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/INSTV8N.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/instrumental/inst_gabox.yaml
  sha256: 25920c876e601d4ccbf1684b19ecdac4b9fcfcc7f48d2c095d81040ec3fecbea
  bytes: 913026650

gabox_kar_gabox:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-27'
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/kar_gabox.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_karaoke_gabox.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/karaoke/karaokegabox_1750911344.yaml
  sha256: 303fc631e7aa587e9dc1e6ac4bb3667c6ba53aacb6b6a90abcfcf57935b92bd8
  bytes: 913026650

gabox_kar_v2:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-07-31'
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/Karaoke_GaboxV2.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/karaoke/karaokegabox_1750911344.yaml
  sha256: ec34be50327aeaf1a996c27977f5c30d1ac80c0076d69683d3e5184c31ea29d3
  bytes: 913090472

gabox_karaoke_small:
  model_type: mel_band_roformer
  authors: [gabox, aufr33]
  date: '2026-02-28'
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/karaoke/small_karaoke_gaboxaufr.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/karaoke/config_karaoke_small.yaml
  sha256: 6182fc508c0791d5a2ee4121b51f5ae9115a1bdbd209a8688b0620f4fd17fdca
  bytes: 202574227

gabox_lead_vocal_dereverb:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-07-31'
  job: dereverb
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/Lead_VocalDereverb.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/karaoke/karaokegabox_1750911344.yaml
  sha256: 097c13b298414905651867ef315d881bbf2604a5c04be28820ed5946338b3eb4
  bytes: 913031195

gabox_voc_bs:
  model_type: bs_roformer
  authors: [gabox]
  date: '2025-01-23'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/BSRoformerVocTest/voc_gaboxBSR.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/bs_roformer_voc_gabox.ckpt
  config: hf://GaboxR67/BSRoformerVocTest/voc_gaboxBSroformer.yaml
  sha256: 18d58efe5e949e70fab11b875329af6d06ef11ccc29574bfe943fb57cc827f38
  bytes: 639254584

gabox_voc_fv1:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-01-22'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gaboxFv1.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: c4dff354d81152d1b4321f6491f242c060919148239fbfe22a1015513de4a7fe
  bytes: 913026650

gabox_voc_fv2:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-01-22'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gaboxFv2.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 2888813aa5b519941fa8548efc5a4331d63c61909007eb17fe95c367be230196
  bytes: 913026650

gabox_voc_fv3:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-09'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_Fv3.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 49d81446b34a7848446efde7898b25bdc32fe872c2393617acb5356649f7ea93
  bytes: 913026650

gabox_voc_fv4:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-02-17'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_fv4.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 1a9657de5fd3ed87ad4fd1a9d2069743ecb33424836973ad0f3288e2a64e90bc
  bytes: 913026650

gabox_voc_fv5:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-05-06'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_fv5.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 6ede0504ddc55cb44b966a8212dac75a364f8157974cc40c8e92b9f5d4f17ce2
  bytes: 913026650

gabox_voc_fv6:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-08-07'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_fv6.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 25033d944288cb032fc51faab044bbd7f90bb81e82cada637ecdec699c2ff773
  bytes: 913031195

gabox_voc_fv7:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2026-01-27'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_fv7.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/v7.yaml
  sha256: 77b9e4b54802d670c02daceb30c61ec825dc54ca6c29c34b03cdd5e9f78382b6
  bytes: 489571079

gabox_voc_fv7_beta:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-10-18'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/vocfv7beta1.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 6bb98488b80e7797e6f447c0dd8f89f2b7040eebc5e839b5a59871b7a3a19265
  bytes: 913091027

gabox_voc_fv7_beta2:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-11-13'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/vocfv7beta2.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 85bcaa03568f96e56b245302c177658e8cb83aa6e2f4ae260e67202db9d56123
  bytes: 913030778

gabox_voc_fv7_beta3:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-11-22'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/experimental/vocfv7beta3.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: 45463b0051651b7ed15677cc41f21bd384d66796938f46955617bf6f1d661988
  bytes: 913030778

gabox_voc_gabox:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-01-21'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: ff802a67501fac70587c3ff4e8dbc89c2558e7d8911c92222dfea2aaac208517
  bytes: 913026650

gabox_voc_gabox2:
  model_type: mel_band_roformer
  authors: [gabox]
  date: '2025-07-19'
  job: separation
  stems: [vocals]
  weights: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox2.ckpt
  config: hf://GaboxR67/MelBandRoformers/melbandroformers/vocals/voc_gabox.yaml
  sha256: fac81dbebc0992503df55110d64d86c4fb74a1529527a819a253f3d20ef72bc1
  bytes: 913031195

gilliaaan_center_mdx23c:
  model_type: mdx23c
  authors: [gilliaaan]
  date: '2026-04-08'
  job: separation
  stems: [side]
  note: its account may have been renamed
  weights: hf://gilliaaan/MDX23C-Phantom-Center-Wide-Extractor/gilliaan_mdx23c_centerwide_v1.ckpt
  config: hf://gilliaaan/MDX23C-Phantom-Center-Wide-Extractor/config_centerwide_mdx23c_gilliaan_v1.yaml
  sha256: 8cc43e9ca384a3ab7b4ef5fb79efd2adf0aa1a7d1dcd836315396f6d9509d89e
  bytes: 437617081

gilliaaan_center_v1:
  model_type: bs_roformer
  authors: [gilliaaan]
  date: '2026-03-25'
  job: separation
  stems: [center]
  note: its account may have been renamed
  weights: hf://gilliaaan/BS-Roformer-Phantom-Center-Wide-Extractor/CenterExtractorSingleStem/gilliaan_CenterExtractor_Single_StemV1.ckpt
  mirrors:
  - hf://baicai1145/pymss/spatial/phantom_center_wide/gilliaan_CenterExtractor_Single_StemV1.ckpt
  config: hf://baicai1145/pymss/spatial/phantom_center_wide/gilliaan_CenterExtractor_Single_StemV1.yaml
  former_config: hf://gilliaaan/BS-Roformer-Phantom-Center-Wide-Extractor/CenterExtractorSingleStem/config_gilliaan_bs_roformer_centerwide_v1.yaml
  sha256: 334bc80ca5830e87e464694ff197c60372a2758c427d63588dc0cc2c1b3c885e
  bytes: 204495806

gilliaaan_center_v2:
  model_type: bs_roformer
  authors: [gilliaaan]
  date: '2026-04-06'
  job: separation
  stems: [center]
  note: its account may have been renamed
  weights: hf://gilliaaan/BS-Roformer-Phantom-Center-Wide-Extractor/CenterExtractorSingleStem/gilliaan_CenterExtractor_Single_StemV2.ckpt
  mirrors:
  - hf://baicai1145/pymss/spatial/phantom_center_wide/gilliaan_CenterExtractor_Single_StemV2.ckpt
  config: hf://baicai1145/pymss/spatial/phantom_center_wide/gilliaan_CenterExtractor_Single_StemV2.yaml
  former_config: hf://gilliaaan/BS-Roformer-Phantom-Center-Wide-Extractor/CenterExtractorSingleStem/config_gilliaan_bs_roformer_centerwide_v2.yaml
  sha256: 72cbc991fc8fe96a9f6c33d5683649c662343a9e906e6c73189ff0f692ef9fe4
  bytes: 204435682

gilliaaan_drums_v1:
  model_type: bs_roformer
  authors: [gilliaaan]
  date: '2026-04-01'
  job: separation
  stems: [drums, other]
  note: its account may have been renamed
  licence: CC-BY-NC-SA-4.0
  weights: hf://gilliaaan/BS-Roformer-DrumsOther-Duality/gilliaan_drumsV1.ckpt
  mirrors:
  - hf://baicai1145/pymss/music_stems/drum_stems/gilliaan_drumsV1.ckpt
  config: hf://baicai1145/pymss/music_stems/drum_stems/gilliaan_drumsV1.yaml
  former_config: hf://gilliaaan/BS-Roformer-DrumsOther-Duality/BS_Roformer_drums_gilliaan_config.yaml
  sha256: f60c4370257257301922dec9c6528cfab1b82b02d772ae0a0090cb566d4c4ca7
  bytes: 303490678

gilliaaan_monostereo_beta:
  model_type: mel_band_roformer
  authors: [gilliaaan]
  date: '2026-03-13'
  job: separation
  stems: [center, side]
  note: its account may have been renamed
  weights: hf://gilliaaan/Mel-Band-Roformer-MonoStereo-Duality/gilliaan_MonoStereo_Dual_Beta1.ckpt
  mirrors:
  - hf://baicai1145/pymss/spatial/mono_stereo_duality/gilliaan_MonoStereo_Dual_Beta1.ckpt
  config: hf://baicai1145/pymss/spatial/mono_stereo_duality/gilliaan_MonoStereo_Dual_Beta1.yaml
  former_config: hf://gilliaaan/Mel-Band-Roformer-MonoStereo-Duality/config_mel_band_roformer_monostereo_dual.yaml
  sha256: 62579f748925893d0b1408e5a3319b1bbd8451a8f62d948e8438c72471f4574f
  bytes: 869726129

gilliaaan_monostereo_beta2:
  model_type: mel_band_roformer
  authors: [gilliaaan]
  date: '2026-03-15'
  job: separation
  stems: [center, side]
  note: its account may have been renamed
  weights: hf://gilliaaan/Mel-Band-Roformer-MonoStereo-Duality/gilliaan_MonoStereo_Dual_Beta2.ckpt
  mirrors:
  - hf://baicai1145/pymss/spatial/mono_stereo_duality/gilliaan_MonoStereo_Dual_Beta2.ckpt
  config: hf://baicai1145/pymss/spatial/mono_stereo_duality/gilliaan_MonoStereo_Dual_Beta2.yaml
  former_config: hf://gilliaaan/Mel-Band-Roformer-MonoStereo-Duality/config_mel_band_roformer_monostereo_dual.yaml
  sha256: a77908f6e91d091e549525a4ad0053ce49a06ba4901a56659a76f864bc095502
  bytes: 869726129

gilliaaan_strings_v1:
  model_type: bs_roformer
  authors: [gilliaaan]
  date: '2026-04-21'
  job: separation
  stems: [strings, other]
  note: its account may have been renamed
  weights: hf://gilliaaan/BS-Roformer-BowedStrings-Duality/gilliaan_bowedstrings_bs_v1.ckpt
  mirrors:
  - hf://gilliaan/Stem-Separation-Models/BowedStrings/BandSplitRoformer/gilliaan_bsroformer_bowedstrings_v1.ckpt
  - hf://baicai1145/pymss/single_instrument/strings/gilliaan_bowedstrings_bs_v1.ckpt
  config: hf://baicai1145/pymss/single_instrument/strings/gilliaan_bowedstrings_bs_v1.yaml
  former_config: hf://gilliaaan/BS-Roformer-BowedStrings-Duality/gilliaan_bsroformer_bowedstrings_v1.yaml
  sha256: 282fabc28fb106edcc5e5e8383ea36559602fe53d0c406c736e08f58d66710fc
  bytes: 303490678

gonzaluigi_bve:
  model_type: mel_band_roformer
  authors: [gonzaluigi]
  job: karaoke
  stems: [lead]
  weights: hf://Gonzaluigi/Mel-Band-Roformer-BVE-Gonzaluigi/mel_band_roformer_bve_gonza.ckpt
  config: hf://Gonzaluigi/Mel-Band-Roformer-BVE-Gonzaluigi/config_bve_gonza.yaml
  bytes: 913090472

gonzaluigi_karaoke_fusion:
  model_type: mel_band_roformer
  authors: [gonzaluigi]
  job: karaoke
  stems: [vocals]
  note: its vocals are the lead alone
  weights: hf://Gonzaluigi/Mel-Band-Karaoke-Fusion/mel_band_karaoke_fusion_standard.ckpt
  config: hf://Gonzaluigi/Mel-Band-Karaoke-Fusion/melband_karaokefusion_gonza.yaml
  bytes: 913091027

htdemucs:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [drums, bass, other, vocals]
  note: a bag of one model
  licence: research only
  weights: hf://adefossez/HTDemucs/htdemucs.yaml
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.76, drums: 10.88, vocals: 8.24, other: 5.74}

htdemucs_6s:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [drums, bass, other, vocals, guitar, piano]
  note: a bag of one model
  licence: research only
  weights: hf://adefossez/HTDemucs-6s/htdemucs_6s.yaml
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.22, drums: 10.22, vocals: 8.05}

htdemucs_ft:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [drums, bass, other, vocals]
  note: a bag of four models, one for each stem
  licence: research only
  weights: hf://adefossez/HTDemucs-ft/htdemucs_ft.yaml

htdemucs_ft_bass:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [bass]
  note: the member of htdemucs_ft for bass; its three other outputs are poor
  licence: research only
  weights: https://dl.fbaipublicfiles.com/demucs/hybrid_transformer/d12395a8-e57c48e6.th
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/HTDemucs4_FT_bass.th
  sha256: e57c48e6b0e38af4f7118d7bd08c49f0a0c0edf7d09143bdd902ea0d237303e6
  bytes: 84141271

htdemucs_ft_drums:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [drums]
  note: the member of htdemucs_ft for drums; its three other outputs are poor
  licence: research only
  weights: https://dl.fbaipublicfiles.com/demucs/hybrid_transformer/f7e0c4bc-ba3fe64a.th
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/HTDemucs4_FT_drums.th
  sha256: ba3fe64ae8ef66ac9a4857222ce48efbdc5eb3ad375cb79dd13debee5aaa4066
  bytes: 84141271

htdemucs_ft_other:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [other]
  note: the member of htdemucs_ft for other; its three other outputs are poor
  licence: research only
  weights: https://dl.fbaipublicfiles.com/demucs/hybrid_transformer/92cfc3b6-ef3bcb9c.th
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/HTDemucs4_FT_other.th
  sha256: ef3bcb9c8b40d14ae5d51b6db2587339cc12c6b77c0be151ce6d69002e087bf2
  bytes: 84141271

htdemucs_ft_vocals:
  model_type: htdemucs
  authors: [Simon Rouard, Francisco Massa, Alexandre Défossez]
  job: separation
  stems: [vocals]
  note: the member of htdemucs_ft for vocals; its three other outputs are poor
  licence: research only
  weights: https://dl.fbaipublicfiles.com/demucs/hybrid_transformer/04573f0d-f3cf25b2.th
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/HTDemucs4_FT_vocals_official.th
  sha256: f3cf25b222c4eed7cd49dd8b2c9597d50c18bd154090f7b919cfa5f93cf22c49
  bytes: 84141271

jarredou_drumsep_5stem:
  model_type: mdx23c
  authors: [jarredou]
  date: '2025-06-24'
  job: drumsep
  stems: [kick, snare, toms, hh, cymbals]
  note: splits drums
  weights: hf://xavriley/source_separation_mirror/drumsep_5stems_mdx23c_jarredou.ckpt
  mirrors:
  - hf://dshdaaf/separation-models/DRUMSEP/DRUMSEP-MDX23C_DrumSep_5stem_new_by_jarredou/drumsep_5stems_mdx23c_jarredou.ckpt
  - hf://noblebarkrr/mvsepless_resources/mdx23c/mdx23c_drumsep_5stem_aufr33_jarredou.ckpt
  former_weights: https://github.com/jarredou/models/releases/download/DrumSep/drumsep_5stems_mdx23c_jarredou.ckpt
  config: hf://xavriley/source_separation_mirror/config_mdx23c_drumsep2025.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/DRUMSEP/DRUMSEP-MDX23C_DrumSep_5stem_new_by_jarredou/config_mdx23c_drumsep2025.yaml
  former_config: https://github.com/jarredou/models/releases/download/DrumSep/config_mdx23c.yaml
  sha256: 1f8e636fb674b88a52c8399fde9a4ebe2b72b065ca07eed4e03ab1c9f0bfb2e0
  bytes: 437648758

jasper_dnr:
  model_type: mdx23c
  authors: [jasper]
  date: '2026-02-01'
  job: separation
  stems: [foreground, background]
  weights: https://drive.google.com/file/d/1ftKK4G9aOPknAm5wvGsJpZpFJ5L4rjBe/view?usp=sharing
  config: https://drive.google.com/file/d/1xo37CIqjmpgSBM5ZENsVYysQs_sILPiv/view?usp=sharing
  needs_browser: true

jasper_vocals_effects:
  model_type: mel_band_roformer
  authors: [jasper]
  date: '2026-02-01'
  job: separation
  stems: [vocals]
  weights: https://drive.google.com/file/d/1WDgbQPTykaEVNrG4qRy1FlwE_YCiOE6V/view?usp=sharing
  config: https://drive.google.com/file/d/10eTjyjmUwdjTgfEBS4Cwks-XxBLEkEEu/view?usp=sharing
  needs_browser: true

jazzpear_sfx:
  model_type: mdx23c
  authors: [jazzpear]
  date: '2026-05-02'
  job: separation
  stems: [foreground, background]
  weights: hf://jazzpear/audio_separation_models_trained_by_jazzpear/sound_effects/mdx23c/model_sfxsplitter.ckpt
  config: hf://jazzpear/audio_separation_models_trained_by_jazzpear/sound_effects/mdx23c/config_sfxsplitter.yaml
  sha256: 9e50238b25923b65e0fca590ddc7a5626ede4ae1df0b8392b5dccebee26288e5
  bytes: 224090743

kim_vocals:
  model_type: mel_band_roformer
  authors: [kimberley jensen]
  date: '2024-08-06'
  job: separation
  stems: [vocals]
  licence: MIT
  weights: hf://KimberleyJSN/melbandroformer/MelBandRoformer.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/Kim_MelBandRoformer.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/vocals_mel_band_roformer.ckpt
  config: kim_vocals.yaml
  sha256: 87201f4d31afb5bc79993230fc49446918425574db48c01c405e44f365c7559e
  bytes: 913106900
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {vocals: 10.98}

mesk_metal_preview:
  model_type: mel_band_roformer
  authors: [mesk]
  date: '2025-04-01'
  job: separation
  stems: [instrumental]
  weights: hf://meskvlla33/metal_roformer_preview/metal_roformer_inst_mesk_preview.ckpt
  config: hf://meskvlla33/metal_roformer_preview/config_inst_metal_roformer_mesk.yaml
  sha256: 46f3f92abdd76ebe192f7c9e6167bf4d75fcffd21628f7844e7e48da42bcd7eb
  bytes: 944683368

mesk_rifforge:
  model_type: mel_band_roformer
  authors: [mesk]
  date: '2025-10-26'
  job: separation
  stems: [instrumental]
  weights: hf://meskvlla33/rifforge/rifforge_full_sdr_14.2436.ckpt
  config: hf://meskvlla33/rifforge/config_rifforge_full_mesk.yaml
  sha256: 22f4eb72181d43336a1437b5d85079fa678d7b39d293283db56b3cb48908d5d5
  bytes: 2011438773

mesk_rifforge_beta:
  model_type: mel_band_roformer
  authors: [mesk]
  date: '2025-08-15'
  job: separation
  stems: [instrumental]
  weights: hf://meskvlla33/rifforge_beta_v1/rifforge_mesk_beta_v1_sdr_14.0127.ckpt
  config: hf://meskvlla33/rifforge_beta_v1/config_rifforge_mesk.yaml
  sha256: 9ee1111a1beb812250a700e3d65936d5b9db3934fb41b3fa1db1bc1b09aafdbf
  bytes: 913108043

msst_4stems:
  model_type: bs_roformer
  authors: [zfturbo]
  date: '2024-11-28'
  job: separation
  stems: [drums, bass, other, vocals]
  licence: MIT
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.12/model_bs_roformer_ep_17_sdr_9.6568.ckpt
  config: msst_4stems.yaml
  sha256: 3e9daecd70aaed5b5a0d1f861cc4d77eaa45afb3fc6301b1cf32c1be0f5868fb
  bytes: 527385512
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.48, drums: 11.61, vocals: 11.08, other: 7.44}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.08, drums: 11.29, vocals: 9.19, other: 5.96}

msst_bs_conformer:
  model_type: bs_conformer
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.18/fused_model_bs_conformer_sdr_9.18.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.18/config_musdb18_bs_conformer_infer.yaml
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.11, drums: 10.96, vocals: 10.63, other: 7.03}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 10.36, drums: 10.73, vocals: 8.75, other: 5.53}

msst_htdemucs_vocals:
  model_type: htdemucs
  authors: [the MSST project]
  job: separation
  stems: [vocals, other]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.0/model_vocals_htdemucs_sdr_8.78.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/model_vocals_htdemucs_sdr_8.78.ckpt
  config: https://raw.githubusercontent.com/ZFTurbo/Music-Source-Separation-Training/main/configs/config_vocals_htdemucs.yaml
  sha256: 0ea6e9495685045e6b4e66174131be5d19808bb0d6d1a1ba717d238f9380e8d0
  bytes: 168124336
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {vocals: 8.78}

msst_mamba2_vocals:
  model_type: bs_mamba2
  authors: [the MSST project]
  job: separation
  stems: [vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.19/bs_mamba2_vocals.ckpt
  config: msst_mamba2_vocals.yaml

msst_mdx23c_4stems:
  model_type: mdx23c
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.1/model_mdx23c_ep_168_sdr_7.0207.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/multi_stem_models/model_mdx23c_ep_168_sdr_7.0207.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.1/config_musdb18_mdx23c.yaml
  sha256: c1d31e3c47a98e8cdb12b3382a1a313c1a95c835da4310dd6350e7e1892f821c
  bytes: 448119834
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 5.77, drums: 7.93, vocals: 9.23, other: 5.68}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.4, drums: 7.73, vocals: 7.36, other: 4.57}

msst_mdx23c_vocals:
  model_type: mdx23c
  authors: [zfturbo]
  date: '2023-11-06'
  job: separation
  stems: [vocals, other]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.0/model_vocals_mdx23c_sdr_10.17.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/model_vocals_mdx23c_sdr_10.17.ckpt
  config: https://raw.githubusercontent.com/ZFTurbo/Music-Source-Separation-Training/main/configs/config_vocals_mdx23c.yaml
  sha256: 49d51472769e34a2501cd1da782346a3212555c3a5619fc2c53507445528d816
  bytes: 448101203
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {vocals: 10.17}

msst_polarformer_vocals:
  model_type: bs_roformer
  authors: [the MSST project]
  job: separation
  stems: [vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.20/model_bs_polarformer_float16.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.20/model_bs_polarformer_float16.yaml
  sha256: fc8b72c3beb92caad4e14f180979c02ddf18a330182176cf6c7bb0eb6c685e87
  bytes: 102410301

msst_scnet_large:
  model_type: scnet
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.8/model_scnet_sdr_9.3244.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/multi_stem_models/model_scnet_sdr_9.3244.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.8/config_musdb18_scnet_large.yaml
  sha256: fe550315a76e8f4aed8475d7d5952137504a3b6c63b3adcef2443bfe73aac540
  bytes: 168868194
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.63, drums: 10.89, vocals: 10.69, other: 7.06}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.15, drums: 11.04, vocals: 8.94, other: 5.62}

msst_scnet_masked:
  model_type: scnet_masked
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.16/model_scnet_masked_ep_156_sdr_8.8149.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.16/config_musdb18_scnet_small.yaml
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.32, drums: 10.48, vocals: 10.05, other: 6.4}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.0, drums: 10.57, vocals: 8.35, other: 5.51}

msst_scnet_masked_xl_ihf:
  model_type: scnet_masked
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.17/model_scnet_masked_ep_111_sdr_9.8286.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.17/config_musdb18_scnet_xl_ihf.yaml
  sha256: b4675b0269809de27172a050e8767a857077635eda1738db0874d63a79f2b6dd
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.91, drums: 11.62, vocals: 11.06, other: 7.7}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.57, drums: 11.38, vocals: 9.43, other: 6.3}

msst_scnet_tran:
  model_type: scnet_tran
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.14/model_scnet_tran_sdr_8.9272.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.14/config_musdb18_scnet_tran.yaml
  sha256: 253882ba7222fd07bad164044b9b0d980a39bbb3e243be64d748244aff8fd4ef
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 8.07, drums: 10.81, vocals: 9.97, other: 6.84}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 10.99, drums: 10.87, vocals: 8.42, other: 5.63}

msst_scnet_xl:
  model_type: scnet
  authors: [zfturbo]
  date: '2024-12-12'
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.13/model_scnet_ep_54_sdr_9.8051.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.13/config_musdb18_scnet_xl.yaml
  bytes: 216189106

msst_scnet_xl_ihf:
  model_type: scnet
  authors: [the MSST project]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.15/model_scnet_ep_36_sdr_10.0891.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.15/config_musdb18_scnet_xl_more_wide_v5.yaml
  sha256: ac25975f0f5704f3d1a3c3c251505b7a0f417a22eafe82773440ee4f7e14b74f
  bytes: 214063778
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 9.23, drums: 11.81, vocals: 11.42, other: 7.88}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.94, drums: 11.58, vocals: 9.68, other: 6.48}

mvsep_mega_53stems:
  model_type: bs_roformer
  authors: [zfturbo]
  date: '2026-04-20'
  job: separation
  stems: [accordion, acoustic_guitar, back_vocals, banjo, bass, bassoon, bells, bowed_strings, brass, cello, clarinet, congas,
    digital_piano, dobro, double_bass, drums, electric_guitar, flute, french_horn, glockenspiel, guitar, harmonica, harp,
    harpsichord, hh, keys, kick, lead_vocals, mandolin, marimba, oboe, organ, percussion, piano, saxophone, sitar, snare,
    strings, synth, tambourine, timpani, toms, triangle, trombone, trumpet, tuba, ukulele, viola, violin, vocals, wind,
    wind_chimes, woodwind]
  licence: MIT
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.21/mvsep_mega_model_bs_roformer_53_stems_v1.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.21/mvsep_mega_model_bs_roformer_53_stems.yaml
  sha256: c62820893bbf86d4e734f966bd142d9157cfc8bb8e79e9d8f9ea553f3ff3519f
  bytes: 1368919887

neoculture_inst_vfx:
  model_type: mel_band_roformer
  authors: [neoculture]
  date: '2025-10-05'
  job: separation
  stems: [instrumental]
  weights: hf://natanworkspace/melband_roformer/Neo_InstVFX.ckpt
  config: hf://natanworkspace/melband_roformer/config_neo_inst.yaml
  sha256: 10d95b882c81c2b462d54f35c4c5b81ac6eee04f6e3746af95a79066010b012a
  bytes: 913090472

starrytong_scnet:
  model_type: scnet
  authors: [starrytong]
  date: '2024-07-10'
  job: separation
  stems: [drums, bass, other, vocals]
  licence: MIT
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.6/scnet_checkpoint_musdb18.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/multi_stem_models/scnet_checkpoint_musdb18.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v.1.0.6/config_musdb18_scnet.yaml
  sha256: 1bc0d1abb20bfdf966dcd07637bafd03e4bc13653d09ef18bc9b3e342eafe2aa
  bytes: 42434986
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.07, drums: 10.79, vocals: 8.27, other: 5.34}

starrytong_scnet_large:
  model_type: scnet
  authors: [starrytong]
  date: '2024-09-25'
  job: separation
  stems: [drums, bass, other, vocals]
  licence: MIT
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.9/SCNet-large_starrytong_fixed.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.9/config_musdb18_scnet_large_starrytong.yaml
  sha256: 65900dfa07d6b6e5d784c0f143920200a4bd281d6e78a806c549d0b912d5885e
  bytes: 168852258
  scores:
  - test_set: MUSDB18-HQ test
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 9.38, drums: 11.15, vocals: 10.94, other: 7.31}
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {bass: 11.27, drums: 11.23, vocals: 9.05, other: 5.57}

sub_roformer_base:
  model_type: sub_roformer
  authors: [ArchiMickey]
  job: separation
  stems: [vocals, bass, drums, other]
  note: trained on MUSDB18-HQ and 500 more songs
  weights: hf://archimickey/SubRoformer/checkpoints/subroformer_base_4stem_1400000_ema.safetensors
  config: sub_roformer_base.yaml
  sha256: c75764944269195db7ff435bfddc3472f569a454ad7e0d0b1f0537983944d228
  bytes: 414655864
  scores:
  - test_set: MUSDB18-HQ test (cSDR)
    source: https://github.com/ArchiMickey/SubRoformer
    sdr: {vocals: 12.69, bass: 11.5, drums: 12.23, other: 9.94}

sub_roformer_perceptual:
  model_type: sub_roformer
  authors: [ArchiMickey]
  job: separation
  stems: [vocals, bass, drums, other]
  note: sub_roformer_base, fine-tuned for perceived quality; stored in fp16
  weights: hf://archimickey/SubRoformer/checkpoints/subroformer_base_4stem_1400000_ema_perceptual_finetuned_200000_fp16.safetensors
  config: sub_roformer_perceptual.yaml
  sha256: c0ac06e4a16ce7e765ea6622b7d58bfa58957a03cab0fc42b15387a399c6c177
  bytes: 207349784

sucial_aspiration:
  model_type: mel_band_roformer
  authors: [sucial]
  job: separation
  stems: [aspiration, other]
  weights: hf://Sucial/Aspiration_Mel_Band_Roformer/aspiration_mel_band_roformer_sdr_18.9845.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/aspiration_mel_band_roformer_sdr_18.9845.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/aspiration_mel_band_roformer_sdr_18.9845.ckpt
  config: hf://Sucial/Aspiration_Mel_Band_Roformer/config_aspiration_mel_band_roformer.yaml
  sha256: 9e791258c866c6c8da66052693d8cc3b64f1f42c01e052dbdc570cd278380cc5
  bytes: 835983746

sucial_aspiration_gentle:
  model_type: mel_band_roformer
  authors: [sucial]
  job: separation
  stems: [aspiration, other]
  weights: hf://Sucial/Aspiration_Mel_Band_Roformer/aspiration_mel_band_roformer_less_aggr_sdr_18.1201.ckpt
  config: hf://Sucial/Aspiration_Mel_Band_Roformer/config_aspiration_mel_band_roformer.yaml
  sha256: 83bfe991cec4fbadde9f30d1f79cd5293ad0b1f936256be327bba5cbb4883374
  bytes: 835982664

sucial_dereverb_big:
  model_type: mel_band_roformer
  authors: [sucial]
  job: dereverb
  stems: [dry]
  licence: CC-BY-NC-SA-4.0
  weights: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/de_big_reverb_mbr_ep_362.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/de_big_reverb_mbr_ep_362.ckpt
  config: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/config_dereverb_echo_mbr_v2.yaml
  sha256: 0506455e74ffc02bbec700df9863ae243597034003815f1418227c6dee33b6ea
  bytes: 455864012

sucial_dereverb_echo_blend:
  model_type: mel_band_roformer
  authors: [sucial]
  job: dereverb
  stems: [dry]
  note: its author's fusion of version 2 with the two models for big reverbs
  licence: CC-BY-NC-SA-4.0
  weights: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/dereverb_echo_mbr_fused_0.5_v2_0.25_big_0.25_super.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/dereverb_echo_mbr_fused_0.5_v2_0.25_big_0.25_super.ckpt
  config: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/config_dereverb_echo_mbr_v2.yaml
  sha256: 1596b1063238f487d54a0510a8c92cb28c000c803a271dd618ac49efc99ef3f7
  bytes: 455776577

sucial_dereverb_echo_fused:
  model_type: mel_band_roformer
  authors: [sucial]
  date: '2024-11-22'
  job: dereverb
  stems: [dry, other]
  note: despite its name, this is version 1; sucial_dereverb_echo_blend is the fused model
  licence: CC-BY-NC-SA-4.0
  weights: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/dereverb-echo_mel_band_roformer_sdr_10.0169.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/dereverb-echo_mel_band_roformer_sdr_10.0169.ckpt
  config: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/config_dereverb-echo_mel_band_roformer.yaml
  sha256: cd2b737a394cfb80cd48cc9fcbaf89f5f4062f6b93066c2911617a06d8b7860a
  bytes: 835997896

sucial_dereverb_echo_v2:
  model_type: mel_band_roformer
  authors: [sucial]
  job: dereverb
  stems: [dry]
  licence: CC-BY-NC-SA-4.0
  weights: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/dereverb_echo_mbr_v2_sdr_dry_13.4843.ckpt
  config: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/config_dereverb_echo_mbr_v2.yaml
  sha256: 396432f5af25992fe82d0286634bd879027c073721db6ab10199e75459708b9f
  bytes: 455862568

sucial_dereverb_super_big:
  model_type: mel_band_roformer
  authors: [sucial]
  job: dereverb
  stems: [dry]
  licence: CC-BY-NC-SA-4.0
  weights: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/de_super_big_reverb_mbr_ep_346.ckpt
  config: hf://Sucial/Dereverb-Echo_Mel_Band_Roformer/config_dereverb_echo_mbr_v2.yaml
  sha256: 26dda242bce4405555f2d6086d079fe8cc23f1f04e02e501d2689bfe3ece0489
  bytes: 455864012

sucial_male_female:
  model_type: bs_roformer
  authors: [sucial]
  date: '2024-12-07'
  job: separation
  stems: [male, female]
  licence: CC-BY-NC-SA-4.0
  weights: hf://Sucial/Chorus_Male_Female_BS_Roformer/model_chorus_bs_roformer_ep_267_sdr_24.1275.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/model_chorus_bs_roformer_ep_267_sdr_24.1275.ckpt
  config: hf://Sucial/Chorus_Male_Female_BS_Roformer/config_chorus_male_female_bs_roformer.yaml
  sha256: 123c00786bdbc6bd462dddb35cd21fd6ae99ab8319f93f63a8abc1012e593d94
  bytes: 527121477

syh99999_4stems_ft:
  model_type: bs_roformer
  authors: [syh99999]
  job: separation
  stems: [drums, bass, other, vocals]
  licence: Apache-2.0
  weights: hf://SYH99999/bs_roformer_4stems_ft/bs_roformer_4stems_ft.pth
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/multi_stem_models/bs_roformer_4stems_ft.ckpt
  config: hf://SYH99999/bs_roformer_4stems_ft/config.yaml
  sha256: a64c61c5972fe3fdf331d98f06bb4d6e237147c83a4bc71fd4e00e254c9b7652
  bytes: 527245586

syh99999_4stems_large:
  model_type: mel_band_roformer
  authors: [syh99999]
  job: separation
  stems: [drums, bass, other, vocals]
  weights: hf://SYH99999/MelBandRoformer4StemFTLarge/MelBandRoformer4StemFTLarge.ckpt
  config: hf://SYH99999/MelBandRoformer4StemFTLarge/config.yaml
  bytes: 3764030874

syh99999_big_syhft_v1:
  model_type: mel_band_roformer
  authors: [syh99999]
  job: separation
  stems: [vocals]
  weights: hf://SYH99999/MelBandRoformerBigSYHFTV1Fast/MelBandRoformerBigSYHFTV1.ckpt
  config: hf://SYH99999/MelBandRoformerBigSYHFTV1Fast/config.yaml
  sha256: e2327e3e81f19e67c307f8c830c54267c09ecb0e9c6ad2b40a80c310899c955f
  bytes: 1479738496

syh99999_syhft_v3:
  model_type: mel_band_roformer
  authors: [syh99999]
  job: separation
  stems: [vocals]
  weights: hf://SYH99999/MelBandRoformerSYHFTV3Epsilon/MelBandRoformerSYHFTV3Epsilon.ckpt
  config: hf://SYH99999/MelBandRoformerSYHFT/config_vocals_mel_band_roformer_ft.yaml
  sha256: 4c886092e4aae13aa089263a0d54d483643f58c16ec221aed37268e2c1031397
  bytes: 913090472

syh99999_syhftb1:
  model_type: mel_band_roformer
  authors: [SYH99999]
  date: '2025-01-27'
  job: separation
  stems: [vocals]
  weights: hf://SYH99999/MelBandRoformerSYHFTB1/model3.ckpt
  config: hf://SYH99999/MelBandRoformerSYHFTB1/config.yaml
  sha256: b889c8efdf19e3332e5f29834545aaa2c0287d3125c08dfa00273170702ad2cb
  bytes: 913106158

unwa_big_beta3:
  model_type: mel_band_roformer
  authors: [unwa, bas curtiz]
  date: '2024-09-30'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-big/melband_roformer_big_beta3.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-big/config_melbandroformer_big.yaml
  sha256: e67ca768e2fe3ef61a83702dcafa861df8a70b17a30262c4c00195e632afcd6b
  bytes: 1479738496

unwa_big_beta4:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-10-19'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-big/melband_roformer_big_beta4.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_big_beta4.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-big/config_melbandroformer_big_beta4.yaml
  sha256: 700a9bd3831d4f7f44cc0019b238774e31045bcbc361fbb69235535c40fc1454
  bytes: 1574477088

unwa_big_beta5e:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-11-23'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-big/big_beta5e.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/big_beta5e.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_big_beta5e.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-big/big_beta5e.yaml
  sha256: 32b876e1163716a9a007438b5a5107069586aa9b9ca653a5f63013b1edf6920c
  bytes: 1479749810

unwa_big_beta6:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-02-17'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-big/big_beta6.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_big_beta6.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-big/big_beta6.yaml
  sha256: f51cbb94b4ed5c36cb36fd2024236a8af3ed6886567981702ad6f094b2c6c820
  bytes: 1557078584

unwa_big_beta6x:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-03-30'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-big/big_beta6x.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_big_beta6x.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-big/big_beta6x.yaml
  sha256: e16d702f4e20f13d60b293541c1dea75cb4414a5846b36780e28ef70352a4e5c
  bytes: 1708527586

unwa_big_beta7:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2026-02-13'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-big/big_beta7.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-big/big_beta7.yaml
  sha256: 9d68b9a8689a3500c45d3418a7811934e557760db07285f483088a0965b0eb88
  bytes: 944675923

unwa_bleed_suppressor_v1:
  model_type: mel_band_roformer
  authors: [unwa, 97chris]
  date: '2025-06-03'
  job: debleed
  stems: [instrumental]
  weights: hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_bleed_suppressor_v1.ckpt
  mirrors:
  - hf://Eddycrack864/audio-separator-models/roformers/mel_band_roformer_bleed_suppressor_v1.ckpt
  - hf://dshdaaf/separation-models/DEBLEED/DEBLEED-MelBand-Roformer_by_unwa_97chris/mel_band_roformer_bleed_suppressor_v1.ckpt
  former_weights: hf://jarredou/bleed_suppressor_melband_rofo_by_unwa_97chris/bleed_suppressor_v1.ckpt
  config: hf://Eddycrack864/audio-separator-models/roformers/config_mel_band_roformer_bleed_suppressor_v1.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/DEBLEED/DEBLEED-MelBand-Roformer_by_unwa_97chris/config_mel_band_roformer_bleed_suppressor_v1.yaml
  former_config: hf://jarredou/bleed_suppressor_melband_rofo_by_unwa_97chris/config_bleed_suppressor_v1.yaml
  sha256: a9a9d10faa7f8997676a78e66d741d7acb9cc449334763f3c8f626d68ec6e575
  bytes: 913102724

unwa_duality_v1:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-10-29'
  job: separation
  stems: [vocals, instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-InstVoc-Duality/melband_roformer_instvoc_duality_v1.ckpt
  mirrors:
  - https://github.com/nomadkaraoke/python-audio-separator/releases/download/model-configs/melband_roformer_instvoc_duality_v1.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-InstVoc-Duality/config_melbandroformer_instvoc_duality.yaml
  sha256: 4640a59d454bf9f69d67460592ab71e7cdce3afa0c0a6f0cf4500bb4ac0b8381
  bytes: 1719116358

unwa_duality_v2:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-10-30'
  job: separation
  stems: [vocals, instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-InstVoc-Duality/melband_roformer_instvox_duality_v2.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/melband_roformer_instvox_duality_v2.ckpt
  - https://github.com/nomadkaraoke/python-audio-separator/releases/download/model-configs/melband_roformer_instvox_duality_v2.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-InstVoc-Duality/config_melbandroformer_instvoc_duality.yaml
  sha256: b4a69558708f2857e36ac86a0e03ed95c4e3d8b9c5b8113963987d0d7df7e20f
  bytes: 1719116358

unwa_hyperace_v1_inst:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-11-21'
  job: separation
  stems: [instrumental]
  note: with the HyperACE head
  weights: hf://pcunwa/BS-Roformer-HyperACE/bs_hyperace.ckpt
  config: hf://pcunwa/BS-Roformer-HyperACE/config.yaml
  sha256: 907ac3c899a1ecdfcfa7491bb31936d26a4d472bdb5efb258237fdca666c0d6a
  bytes: 274890855

unwa_hyperace_v2_inst:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-12-20'
  job: separation
  stems: [instrumental]
  note: with the HyperACE head
  weights: hf://pcunwa/BS-Roformer-HyperACE/v2_inst/bs_roformer_inst_hyperacev2.ckpt
  config: hf://pcunwa/BS-Roformer-HyperACE/v2_inst/config.yaml
  sha256: 4d61178ef966d2b4e9ad456ffbbc6fd5b2828df07a7af32931142c1a5ff1fe6f
  bytes: 288725646

unwa_hyperace_v2_vocals:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-12-18'
  job: separation
  stems: [vocals]
  note: with the HyperACE head
  weights: hf://pcunwa/BS-Roformer-HyperACE/v2_voc/bs_roformer_voc_hyperacev2.ckpt
  config: hf://pcunwa/BS-Roformer-HyperACE/v2_voc/config.yaml
  sha256: 54cf516f621f2f460bf660ed137e244b8931bf7a2ce85ddceecff816dbc4d668
  bytes: 288724430

unwa_inst_value_residual:
  model_type: bs_roformer_experimental
  authors: [unwa]
  date: '2024-12-26'
  job: separation
  stems: [instrumental]
  note: with value residuals
  weights: hf://pcunwa/BS-Roformer-Inst-EXP-Value-Residual/BS_Inst_EXP_VRL.ckpt
  config: hf://pcunwa/BS-Roformer-Inst-EXP-Value-Residual/BS_Inst_EXP_VRL.yaml
  sha256: c035e2a102243405e45bf33faa175f62fd7118f63b62771fafdf81062b804131
  bytes: 393351501

unwa_kim_ft:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-12-06'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Kim-Mel-Band-Roformer-FT/kimmel_unwa_ft.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/kimmel_unwa_ft.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_kim_ft_unwa.ckpt
  config: hf://pcunwa/Kim-Mel-Band-Roformer-FT/config_kimmel_unwa_ft.yaml
  sha256: e6bd8d333880191254a6ef6be3cb0ffa4dda9d3282e36b0cce2e88a660e00d39
  bytes: 913100690

unwa_kim_ft2:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-01-01'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Kim-Mel-Band-Roformer-FT/kimmel_unwa_ft2.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_kim_ft2_unwa.ckpt
  config: hf://pcunwa/Kim-Mel-Band-Roformer-FT/config_kimmel_unwa_ft.yaml
  sha256: 5ed7b9e4c2eebbec7a7e5e8113058f7b68ba5e6048db8eaccfbbeb884c7884c0
  bytes: 913100690

unwa_kim_ft2_bleedless:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-01-29'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Kim-Mel-Band-Roformer-FT/kimmel_unwa_ft2_bleedless.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/mel_band_roformer_kim_ft2_bleedless_unwa.ckpt
  config: hf://pcunwa/Kim-Mel-Band-Roformer-FT/config_kimmel_unwa_ft.yaml
  sha256: 3c450bd66a98b49dd03231fc5ebb84121eef8418236b179423c2b171d62b04d9
  bytes: 913101368

unwa_kim_ft3_preview:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-03-12'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Kim-Mel-Band-Roformer-FT/kimmel_unwa_ft3_prev.ckpt
  config: hf://pcunwa/Kim-Mel-Band-Roformer-FT/config_kimmel_unwa_ft.yaml
  sha256: 1b10db0095c42576a32aeb3a1c8054af9dea0333e1c38477091d78316a007e52
  bytes: 913090472

unwa_large_inst_v2:
  model_type: bs_roformer
  authors: [unwa]
  date: '2026-01-25'
  job: separation
  stems: [instrumental]
  note: with the axial head
  weights: hf://pcunwa/BS-Roformer-Large-Inst/bs_large_v2_inst.ckpt
  config: hf://pcunwa/BS-Roformer-Large-Inst/config.yaml
  sha256: 09251ab8b5bb892414a6ab8aa80a1be30c17852d5e7f4e76943610de049e4bc4
  bytes: 238214371

unwa_large_v1:
  model_type: bs_roformer
  authors: [unwa]
  date: '2024-09-24'
  job: separation
  stems: [vocals]
  weights: hf://Sucial/MSST-WebUI/All_Models/vocal_models/BS-Roformer_LargeV1.ckpt
  mirrors:
  - hf://dshdaaf/separation-models/VOCALS/VOCALS-BS-RoformerLargev1_by_unwa/BS-Roformer_LargeV1.ckpt
  former_weights: hf://jarredou/unwa_bs_roformer/BS-Roformer_LargeV1.ckpt
  config: hf://baicai1145/pymss/experimental_general/BS-Roformer_LargeV1.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/VOCALS/VOCALS-BS-RoformerLargev1_by_unwa/BS-Roformer_LargeV1.yaml
  former_config: hf://jarredou/unwa_bs_roformer/config_bsrofoL.yaml
  sha256: 3d1334565bb9e4c08f4b3891d5ac39e269b511baf66024a3fd8a10112d52b945
  bytes: 740263433

unwa_leap_inst:
  model_type: bs_roformer
  authors: [unwa]
  job: separation
  stems: [instrumental]
  note: its config has not been tried
  weights: hf://pcunwa/BS-Roformer-Leap/bs_roformer_leap_inst.ckpt
  config: hf://pcunwa/BS-Roformer-Leap/bs_leap_inst_conf.yaml
  sha256: 1459b5eb70d7e1a805d8d080cb0d1abfcd06dc3931daedecad59944a8f7a0a57
  bytes: 238212233

unwa_leap_vocals:
  model_type: bs_roformer
  authors: [unwa]
  job: separation
  stems: [vocals]
  note: its config has not been tried
  weights: hf://pcunwa/BS-Roformer-Leap/bs_roformer_leap_voc.ckpt
  config: hf://pcunwa/BS-Roformer-Leap/bs_leap_voc_conf.yaml
  sha256: 8c0e4bfff6be150a12582a7c236379aa42102b7f43831900df5b2addf924da7c
  bytes: 238220459

unwa_leap_xe_inst:
  model_type: bs_roformer
  authors: [unwa]
  job: separation
  stems: [instrumental]
  note: its config has not been tried
  weights: hf://pcunwa/BS-Roformer-Leap/Xe/bs_leap_xe_inst.ckpt
  config: hf://pcunwa/BS-Roformer-Leap/Xe/leap_xe_config_inst.yaml
  sha256: 33ee9415f491d257fa7a79f6e92a80d647bc71ed622bfef9a137b6e4250307d3
  bytes: 267798769

unwa_leap_xe_vocals:
  model_type: bs_roformer
  authors: [unwa]
  job: separation
  stems: [vocals]
  note: its config has not been tried
  weights: hf://pcunwa/BS-Roformer-Leap/Xe/bs_leap_xe_voc.ckpt
  config: hf://pcunwa/BS-Roformer-Leap/Xe/leap_xe_config_voc.yaml
  sha256: b739c1d2d87a81cd3dd3844ed9ad0bd678708c7a0a761a03a1aaff9af79a096d
  bytes: 267796851

unwa_resurrection_inst:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-07-31'
  job: separation
  stems: [instrumental]
  weights: hf://pcunwa/BS-Roformer-Resurrection/BS-Roformer-Resurrection-Inst.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/model_BandSplit-Roformer_Resurrection_Instrumental_by-Unwa.ckpt
  config: hf://pcunwa/BS-Roformer-Resurrection/BS-Roformer-Resurrection-Inst-Config.yaml
  sha256: 16311025a5133ae6411760ccfe9e3e66b31a01d9d8bec0a03fa7ec4bedac7a15
  bytes: 204483033

unwa_resurrection_vocals:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-07-19'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/BS-Roformer-Resurrection/BS-Roformer-Resurrection.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/model_BandSplit-Roformer_Resurrection_Vocals_by-Unwa.ckpt
  config: hf://pcunwa/BS-Roformer-Resurrection/BS-Roformer-Resurrection-Config.yaml
  sha256: 9dbfe5cb572e4ed32a15ec727d7bd06c8d7aba97509e6fda5bc008bb1e0b2dd5
  bytes: 204510749

unwa_revive:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-05-11'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/BS-Roformer-Revive/bs_roformer_revive.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/bs_roformer_revive_by_unwa.ckpt
  config: hf://pcunwa/BS-Roformer-Revive/config.yaml
  sha256: f1d7e4bfdfef07c6b2bc1d65283a7d03c3c38f8c7dbc8d729b785f93c8b8699a
  bytes: 639326600

unwa_revive2:
  model_type: bs_roformer
  authors: [unwa]
  date: '2025-05-12'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/BS-Roformer-Revive/bs_roformer_revive2.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/bs_roformer_revive_v2_by_unwa.ckpt
  config: hf://pcunwa/BS-Roformer-Revive/config.yaml
  sha256: 58098850c882a7472dad39f99fb8040ce6eaafe671cfe9881d89aea276bbb5f5
  bytes: 639326600

unwa_revive3e:
  model_type: bs_roformer
  authors: [unwa, aufr33]
  date: '2025-05-31'
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/BS-Roformer-Revive/bs_roformer_revive3e.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/BandSplit/bs_roformer_revive_v3_by_unwa.ckpt
  config: hf://pcunwa/BS-Roformer-Revive/config.yaml
  sha256: 1b0751b9a15c591407c3b77f08eb4ad3005e42e96051f3f2b39760f1130c467b
  bytes: 639326600

unwa_small_v1:
  model_type: mel_band_roformer
  authors: [unwa]
  job: separation
  stems: [vocals]
  weights: hf://pcunwa/Mel-Band-Roformer-small/melband_roformer_small_v1.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-small/config_melbandroformer_small.yaml
  bytes: 202583890

unwa_v1:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-10-22'
  job: separation
  stems: [instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-Inst/melband_roformer_inst_v1.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-Inst/config_melbandroformer_inst.yaml
  sha256: 6f88d96958b2b7dec32286b0ced00bbcbd37e28741cad9038758b1eaf9b5c057
  bytes: 913100690

unwa_v1_plus:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-04-03'
  job: separation
  stems: [instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-Inst/inst_v1_plus_test.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-Inst/config_melbandroformer_inst.yaml
  sha256: 25fe6ab4db95a6c20468f6c082f9bfc30904b8727ed8d069110bd0960da4879a
  bytes: 913090472

unwa_v1e:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-11-20'
  job: separation
  stems: [instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-Inst/inst_v1e.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/inst_v1e.ckpt
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_inst_v1e.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-Inst/config_melbandroformer_inst.yaml
  sha256: df2bcdb8838b88264f5381dbb0ccd84a9926c9775cf548c34d8846f5cd20fe96
  bytes: 913102724

unwa_v1e_plus:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2025-04-04'
  job: separation
  stems: [instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-Inst/inst_v1e_plus.ckpt
  mirrors:
  - hf://Politrees/UVR_resources/models/Roformer/MelBand/melband_roformer_inst_v1e_plus.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-Inst/config_melbandroformer_inst.yaml
  sha256: 6a4ddba739f0352407fb6e18b29206b82318ec427fe37fcedb0f83241e4e15fb
  bytes: 913090472

unwa_v2:
  model_type: mel_band_roformer
  authors: [unwa]
  date: '2024-11-04'
  job: separation
  stems: [instrumental]
  weights: hf://pcunwa/Mel-Band-Roformer-Inst/melband_roformer_inst_v2.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/melband_roformer_inst_v2.ckpt
  config: hf://pcunwa/Mel-Band-Roformer-Inst/config_melbandroformer_inst_v2.yaml
  sha256: bd19766620f7d6f58fdf7aaada7e89907fe41bc64490ce3faa9a6dab15d6e1f2
  bytes: 1574477088

uvr_mdx23c_d1581:
  model_type: mdx23c
  authors: [uvr]
  job: separation
  stems: [vocals, instrumental]
  weights: hf://Politrees/UVR_resources/models/MDX23C/MDX23C_D1581.ckpt
  config: hf://Politrees/UVR_resources/models/MDX23C/model_2_stem_061321.yaml
  bytes: 183379219

uvr_mdx23c_hq2:
  model_type: mdx23c
  authors: [uvr]
  job: separation
  stems: [vocals, instrumental]
  weights: hf://Politrees/UVR_resources/models/MDX23C/MDX23C-8KFFT-InstVoc_HQ_2.ckpt
  config: hf://Politrees/UVR_resources/models/MDX23C/model_2_stem_full_band_8k.yaml
  bytes: 448093770

viperx_no_drum_bass:
  model_type: bs_roformer
  authors: [viperx]
  date: '2024-03-29'
  job: separation
  stems: [no_drum_bass]
  weights: https://github.com/TRvlvr/model_repo/releases/download/all_public_uvr_models/model_bs_roformer_ep_937_sdr_10.5309.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/model_bs_roformer_ep_937_sdr_10.5309.ckpt
  - hf://dshdaaf/separation-models/OTHER/OTHER-BS-Roformer_1053_by_viperx/model_bs_roformer_ep_937_sdr_10.5309.ckpt
  config: https://raw.githubusercontent.com/TRvlvr/application_data/main/mdx_model_data/mdx_c_configs/model_bs_roformer_ep_937_sdr_10.5309.yaml
  sha256: a2e825a03bc908cb04dbd88eddeefbf5147dd1cf1f95cebf453d9dbfabec494b
  bytes: 393068365

viperx_vocals:
  model_type: bs_roformer
  authors: [viperx]
  date: '2024-03-29'
  job: separation
  stems: [vocals]
  weights: https://github.com/TRvlvr/model_repo/releases/download/all_public_uvr_models/model_bs_roformer_ep_317_sdr_12.9755.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/model_bs_roformer_ep_317_sdr_12.9755.ckpt
  - hf://dshdaaf/separation-models/VOCALS/VOCALS-BS-Roformer_1297_by_viperx/model_bs_roformer_ep_317_sdr_12.9755.ckpt
  config: viperx_vocals.yaml
  sha256: 5b84f37e8d444c8cb30c79d77f613a41c05868ff9c9ac6c7049c00aefae115aa
  bytes: 639331213
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {vocals: 10.87}

viperx_vocals_1296:
  model_type: bs_roformer
  authors: [viperx]
  date: '2024-03-29'
  job: separation
  stems: [vocals]
  weights: https://github.com/TRvlvr/model_repo/releases/download/all_public_uvr_models/model_bs_roformer_ep_368_sdr_12.9628.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/model_bs_roformer_ep_368_sdr_12.9628.ckpt
  - hf://dshdaaf/separation-models/VOCALS/VOCALS-BS-Roformer_1296_by_viperx/model_bs_roformer_ep_368_sdr_12.9628.ckpt
  config: https://raw.githubusercontent.com/TRvlvr/application_data/main/mdx_model_data/mdx_c_configs/model_bs_roformer_ep_368_sdr_12.9628.yaml
  sha256: f6c94864adfb73bbb0ca58ec14d58dd0b364549e9fb61433ae51916f3e2f8d0b
  bytes: 639317465

viperx_vocals_mel:
  model_type: mel_band_roformer
  authors: [viperx]
  job: separation
  stems: [vocals]
  weights: https://github.com/TRvlvr/model_repo/releases/download/all_public_uvr_models/model_mel_band_roformer_ep_3005_sdr_11.4360.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/vocal_models/model_mel_band_roformer_ep_3005_sdr_11.4360.ckpt
  - https://github.com/nomadkaraoke/python-audio-separator/releases/download/model-configs/model_mel_band_roformer_ep_3005_sdr_11.4360.ckpt
  config: https://raw.githubusercontent.com/ZFTurbo/Music-Source-Separation-Training/main/configs/viperx/model_mel_band_roformer_ep_3005_sdr_11.4360.yaml
  sha256: 21b9d0958e35b8ebfbe2afe69bbd5444e5ffe2f5d80ae0d583b833d2f3c0d139
  bytes: 1007816988
  scores:
  - test_set: Multisong
    source: https://github.com/ZFTurbo/Music-Source-Separation-Training/blob/main/docs/pretrained_models.md
    sdr: {vocals: 9.67}

wesleyr36_center_mdx23c:
  model_type: mdx23c
  authors: [wesleyr36]
  job: separation
  stems: [similarity]
  weights: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.10/model_mdx23c_ep_271_l1_freq_72.2383.ckpt
  mirrors:
  - hf://Sucial/MSST-WebUI/All_Models/single_stem_models/model_mdx23c_ep_271_l1_freq_72.2383.ckpt
  config: https://github.com/ZFTurbo/Music-Source-Separation-Training/releases/download/v1.0.10/config_mdx23c_similarity.yaml
  sha256: 1227f8d97c7436004d03e46091427393abefebcc08ce53ef30082742c4e482f7
  bytes: 437613512

wesleyr36_phantom_center:
  model_type: htdemucs
  authors: [wesleyr36]
  date: '2025-06-01'
  job: separation
  stems: [similarity, difference]
  weights: hf://baicai1145/pymss/special/model_htdemucs_ep_21_sdr_13.6970.ckpt
  mirrors:
  - hf://dshdaaf/separation-models/PHANTOM/PHANTOM-CENTER-HTDemucs_by_wesleyr36/model_htdemucs_ep_21_sdr_13.6970.ckpt
  former_weights: hf://jarredou/HTDemucs_Similarity_Extractor_by_wesleyr36/model_htdemucs_ep_21_sdr_13.6970.ckpt
  config: hf://baicai1145/pymss/special/model_htdemucs_ep_21_sdr_13.6970.yaml
  config_mirrors:
  - hf://dshdaaf/separation-models/PHANTOM/PHANTOM-CENTER-HTDemucs_by_wesleyr36/model_htdemucs_ep_21_sdr_13.6970.yaml
  former_config: hf://jarredou/HTDemucs_Similarity_Extractor_by_wesleyr36/config_htdemucs_similarity.yaml
  sha256: b9970dca36a15c0d0cf3338d24592aa35469697dc3be4b07e9056f5d54b82185
  bytes: 168122809

yolkis_drums:
  model_type: mel_band_roformer
  authors: [yolkis]
  job: separation
  stems: [drums]
  weights: https://disk.yandex.ru/d/MxZ4k-kZ2Q5QqA/SDR%207.68/model_mel_band_roformer_ep_11_sdr_7.6853.ckpt
  config: https://disk.yandex.ru/d/MxZ4k-kZ2Q5QqA/SDR%207.68/config_musdb18_mel_band_roformer.yaml
  needs_browser: true
