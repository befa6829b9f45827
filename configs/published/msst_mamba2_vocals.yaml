# The MSST project's BS-Mamba2 for vocals. The training settings are for fine-tuning.
audio:
  chunk_size: 352800

model:
  dim: 256
  depth: 6
  module_type: mamba2
  dim_head: 48
  attn_dropout: 0.1
  ff_dropout: 0.1
  use_torch_checkpoint: true  # without it, the plain scan keeps more activations than an 80 GB GPU holds
  stereo: true
  stft_hop_length: 441

training:
  model_type: bs_mamba2
  instruments: [vocals, other]
  target_instrument: vocals
  other_fix: true
  gradient_accumulation_steps: 4
  optimizer: adam
  lr: 1.0e-5
  patience: 2
  reduce_factor: 0.95
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  all: {channel_shuffle: 0.5, random_polarity: 0.5}

inference:
  num_overlap: 2
