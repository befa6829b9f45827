# A four-stem SCNet that learns in minutes on a CPU. For trying things out, not for quality.
audio:
  chunk_size: 22528
  min_mean_abs: 0.001

model:
  dims: [4, 16, 32]
  nfft: 2048
  win_size: 2048
  hop_size: 1024
  band_SR: [0.08, 0.25, 0.67]
  conv_depths: [1, 1, 1]
  num_dplayer: 2

training:
  model_type: scnet
  instruments: [drums, bass, other, vocals]
  num_epochs: 5
  num_steps: 400
  batch_size: 4
  optimizer: muon
  lr: 3.0e-3
  grad_clip: 1
  loss: snr_loss
  ema_momentum: 0.99

inference:
  batch_size: 4

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
