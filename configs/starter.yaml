# The four-stem model that learnt most in our race on a CPU, for 15 to 30 minutes on two cores. It is a conformer with a
# token for each frame. docs/reference/measurements.md has the race. With a GPU and days, see docs/tutorials/musdb.md.
audio:
  chunk_size: 45056
  min_mean_abs: 0.001

model:
  n_fft: 4096
  hop_length: 2048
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
  num_steps: 2000
  batch_size: 4
  optimizer: muon
  lr: 3.0e-3
  grad_clip: 1
  loss: snr_loss
  mask_init: even
  ema_momentum: 0.998

optimizer:
  muon_modules: [core.model]

inference:
  num_overlap: 4
  batch_size: 4

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5, varispeed: 0.7, random_eq: 0.7}
