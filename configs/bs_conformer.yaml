# BS-Conformer at the size of MSST's vocal config. Needs a GPU and days.
audio:
  chunk_size: 352800

model:
  dim: 256
  depth: 12
  time_conformer_depth: 1
  freq_conformer_depth: 1
  stereo: true
  stft_hop_length: 441

training:
  model_type: bs_conformer
  instruments: [drums, bass, other, vocals]
  target_instrument: vocals
  batch_size: 1
  optimizer: adamw
  lr: 1.0e-4
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
