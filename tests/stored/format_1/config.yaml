audio:
  chunk_size: 512
  min_mean_abs: 0.0
  num_channels: 2
  sample_rate: 44100
augmentations:
  enable: false
  loudness: false
  loudness_max: 1.5
  loudness_min: 0.5
inference:
  batch_size: 1
  chunk_size: null
  normalize: false
  num_overlap: 2
lora: {}
loss_multistft: {}
model:
  attn_dropout: 0.0
  depth: 1
  dim: 4
  dim_head: 4
  ff_dropout: 0.0
  freq_transformer_depth: 1
  freqs_per_bands: [4, 5]
  heads: 1
  linear_transformer_depth: 0
  mask_estimator_depth: 2
  mlp_expansion_factor: 1
  multi_stft_hop_size: 147
  multi_stft_normalized: false
  multi_stft_resolution_loss_weight: 1.0
  multi_stft_resolutions_window_sizes: [4096, 2048, 1024, 512, 256]
  num_stems: 1
  skip_connection: false
  stereo: true
  stft_hop_length: 8
  stft_n_fft: 16
  stft_normalized: false
  stft_win_length: 16
  time_transformer_depth: 1
  use_pope: false
  use_torch_checkpoint: false
  zero_dc: true
optimizer: {}
run:
  data_path: [songs]
  dataset_type: 1
  device: cpu
  device_ids: null
  num_workers: 0
  pin_memory: false
  pre_valid: false
  prefetch_factor: null
  results_path: format_1
  seed: 0
  start_check_point: null
  valid_path: [songs]
training:
  batch_size: 2
  ema_momentum: 0.9
  grad_clip: 0.0
  gradient_accumulation_steps: 1
  instruments: [drums, bass, other, vocals]
  keep_best: 3
  log_every: 10
  loss: snr_loss
  lr: 0.003
  mask_init: even
  model_type: bs_roformer
  normalize: false
  num_epochs: 1
  num_steps: 2
  optimizer: adam
  other_fix: false
  patience: 10
  precision: auto
  reduce_factor: 0.5
  scheduler: ReduceLROnPlateau
  target_instrument: vocals
  use_amp: true
