# Trains like mel_band_roformer, on a card of 12 GB.
audio:
  chunk_size: 352800

model:
  dim: 384
  depth: 6
  time_transformer_depth: 1
  freq_transformer_depth: 1
  num_bands: 60
  attn_dropout: 0
  ff_dropout: 0
  mask_estimator_depth: 2
  stereo: true
  stft_hop_length: 441
  use_torch_checkpoint: true

training:
  model_type: mel_band_roformer
  instruments: [drums, bass, other, vocals]
  target_instrument: vocals
  batch_size: 2
  gradient_accumulation_steps: 2
  num_steps: 2000
  optimizer: adam
  lr: 1.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}
