# Mel-Band Conformer at the size of MSST's four-stem MUSDB18 config. Needs a GPU and days.
audio:
  chunk_size: 352800

model:
  dim: 384
  depth: 6
  time_conformer_depth: 1
  freq_conformer_depth: 1
  num_bands: 60
  attn_dropout: 0
  ff_dropout: 0
  mask_estimator_depth: 2
  stereo: true
  stft_hop_length: 441

training:
  model_type: mel_band_conformer
  instruments: [drums, bass, other, vocals]
  batch_size: 1
  optimizer: adam
  lr: 1.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
