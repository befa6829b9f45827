# A four-stem HTDemucs that learns in minutes on a CPU. For trying things out, not for quality.
audio:
  chunk_size: 22528
  min_mean_abs: 0.001

model:
  channels: 12
  nfft: 2048
  depth: 3
  dconv_depth: 1
  dconv_comp: 4
  t_layers: 2
  t_heads: 2
  t_hidden_scale: 2

training:
  model_type: htdemucs
  instruments: [drums, bass, other, vocals]
  num_epochs: 5
  num_steps: 200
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
