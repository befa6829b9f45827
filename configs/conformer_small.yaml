# A four-stem conformer that learns in minutes on a CPU. For trying things out, not for quality.
audio:
  chunk_size: 45056
  min_mean_abs: 0.001

model:
  n_fft: 2048
  hop_length: 1024
  embed_dim: 96
  depth: 2
  heads: 4
  dim_head: 24
  ff_mult: 2
  conv_kernel_size: 7

training:
  model_type: conformer
  instruments: [drums, bass, other, vocals]
  num_epochs: 5
  num_steps: 300
  batch_size: 4
  optimizer: muon
  lr: 3.0e-3
  grad_clip: 1
  loss: snr_loss
  mask_init: even
  ema_momentum: 0.99

optimizer:
  muon_modules: [core.model]

inference:
  batch_size: 4

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
