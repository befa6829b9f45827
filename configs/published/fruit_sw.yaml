# The six-stem BS-RoFormer known as SW. The training settings are for fine-tuning.
audio:
  chunk_size: 588800

model:
  dim: 256
  depth: 12
  time_transformer_depth: 1
  freq_transformer_depth: 1
  attn_dropout: 0.1
  ff_dropout: 0.1
  stereo: true

training:
  model_type: bs_roformer
  instruments: [bass, drums, other, vocals, guitar, piano]
  gradient_accumulation_steps: 4
  optimizer: adam
  lr: 1.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
