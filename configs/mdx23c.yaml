# A four-stem MDX23C at the size of MSST's.
audio:
  chunk_size: 261120

model:
  num_channels: 128
  growth: 128
  num_scales: 5

training:
  model_type: mdx23c
  instruments: [drums, bass, other, vocals]
  batch_size: 4
  optimizer: adam
  lr: 9.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
