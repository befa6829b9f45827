# A four-stem SCNet at the size of its paper. `--set training.model_type=scnet_masked` or `scnet_tran` gives the other types.
audio:
  chunk_size: 485100

model:
  dims: [4, 32, 64, 128]
  num_dplayer: 6

training:
  model_type: scnet
  instruments: [drums, bass, other, vocals]
  batch_size: 4
  optimizer: adam
  lr: 5.0e-4
  patience: 2
  reduce_factor: 0.95
  loss: spec_rmse_loss
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
