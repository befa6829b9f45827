# The six-layer BS-RoFormer of its paper, for one stem, with the batch of 16 GPUs taken in 32 parts. For another stem,
# set training.target_instrument. docs/tutorials/musdb.md has the sources, the cost and what differs. It has not been trained.
audio:
  chunk_size: 352800
  min_mean_abs: 0.003  # about -50 dB

model:
  dim: 384
  depth: 6
  dim_head: 48  # which gives the paper's number of parameters
  stereo: true
  time_transformer_depth: 1
  freq_transformer_depth: 1
  attn_dropout: 0.1
  ff_dropout: 0.1
  stft_hop_length: 441

training:
  model_type: bs_roformer
  instruments: [vocals, drums, bass, other]
  target_instrument: vocals
  num_epochs: 200  # The paper does not say how many steps it took.
  num_steps: 32000  # batches, which make 1,000 steps
  batch_size: 2
  gradient_accumulation_steps: 32
  optimizer: adamw
  lr: 5.0e-4
  scheduler: step_scheduler
  decay_every_steps: 40000
  decay_factor: 0.9
  ema_momentum: 0.999

augmentations:
  enable: true
  loudness: true
  loudness_min: 0.71  # 3 dB either way
  loudness_max: 1.41
  all: {mute: 0.1}

inference:
  window: flat
  batch_size: 4
