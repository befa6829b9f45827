# A four-stem BS-RoFormer that learns in minutes on a CPU. For trying things out, not for quality.
audio:
  chunk_size: 22528
  min_mean_abs: 0.001

model:
  dim: 64
  depth: 2
  stereo: true
  heads: 4
  dim_head: 16
  time_transformer_depth: 1
  freq_transformer_depth: 1
  mlp_expansion_factor: 2
  stft_hop_length: 1024
  freqs_per_bands: !!python/tuple [4, 4, 4, 4, 4, 4, 4, 4, 8, 8, 8, 8, 16, 16, 16, 16, 32, 32, 32, 32, 64, 64, 64, 64, 256, 257]

training:
  model_type: bs_roformer
  instruments: [drums, bass, other, vocals]
  num_epochs: 5
  num_steps: 1000
  batch_size: 4
  optimizer: muon
  lr: 3.0e-3
  grad_clip: 1
  loss: snr_loss
  mask_init: even
  feature_init: magnitudes
  ema_momentum: 0.995

optimizer:
  muon_modules: [layers]

inference:
  num_overlap: 4
  batch_size: 4

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
