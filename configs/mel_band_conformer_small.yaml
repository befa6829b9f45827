# A four-stem Mel-Band Conformer that learns in minutes on a CPU. For trying things out, not for quality.
audio:
  chunk_size: 88064
  min_mean_abs: 0.001

model:
  dim: 64
  depth: 2
  stereo: true
  heads: 4
  dim_head: 16
  time_conformer_depth: 1
  freq_conformer_depth: 1
  ff_mult: 2
  conv_kernel_size: 7
  mask_estimator_depth: 2
  mlp_expansion_factor: 2
  stft_hop_length: 1024
  num_bands: 24
  attn_dropout: 0
  ff_dropout: 0

training:
  model_type: mel_band_conformer
  instruments: [drums, bass, other, vocals]
  num_epochs: 8
  num_steps: 250
  batch_size: 2
  optimizer: adamw
  lr: 2.0e-3
  patience: 1
  grad_clip: 1
  loss: snr_loss
  mask_init: even
  ema_momentum: 0.995

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
