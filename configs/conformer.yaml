# A four-stem conformer at the size of MSST's.
audio:
  chunk_size: 485100

model:
  embed_dim: 512
  depth: 8

training:
  model_type: conformer
  instruments: [drums, bass, other, vocals]
  batch_size: 4
  optimizer: adam
  lr: 1.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
