# SCNet as its authors' code trains it on MUSDB18-HQ, with their eight GPUs' batch taken in eight parts. docs/tutorials/musdb.md
# has the sources, the cost and what differs. It has not been trained here.
audio:
  chunk_size: 441000

model:
  dims: [4, 32, 64, 128]
  num_dplayer: 6

training:
  model_type: scnet
  instruments: [drums, bass, other, vocals]
  num_epochs: 200
  num_steps: 5600  # batches, which make 700 steps
  batch_size: 4
  gradient_accumulation_steps: 8
  optimizer: adam
  lr: 5.0e-4
  scheduler: step_scheduler
  decay_every_steps: 7000
  decay_factor: 0.98
  loss: spec_rmse_loss
  normalize: true
  ema_momentum: 0.9995

augmentations:
  enable: true
  loudness: true
  loudness_min: 0.25
  loudness_max: 1.25
  all: {channel_shuffle: 0.5, random_polarity: 0.5}

inference:
  chunk_size: 882000
  window: triangle
  normalize: true
