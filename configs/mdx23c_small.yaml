# A four-stem MDX23C that learns in minutes on a CPU. For trying things out, not for quality.
audio:
  chunk_size: 23552
  min_mean_abs: 0.001

model:
  n_fft: 2048
  hop_length: 1024
  dim_f: 512
  num_subbands: 4
  num_channels: 32
  growth: 16
  num_scales: 2
  num_blocks_per_scale: 1

training:
  model_type: mdx23c
  instruments: [drums, bass, other, vocals]
  num_epochs: 5
  num_steps: 300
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
