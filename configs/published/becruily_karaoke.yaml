# becruily's Mel-Band RoFormer for karaoke. The training settings are for fine-tuning.
audio:
  chunk_size: 485100

model:
  dim: 384
  depth: 6
  time_transformer_depth: 1
  freq_transformer_depth: 1
  attn_dropout: 0
  ff_dropout: 0
  mask_estimator_depth: 2
  stereo: true
  stft_hop_length: 441

training:
  model_type: mel_band_roformer
  instruments: [Vocals, Instrumental]
  gradient_accumulation_steps: 4
  optimizer: adamw
  lr: 1.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}

inference:
  num_overlap: 8
