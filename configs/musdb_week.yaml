# Our best guess at the highest MUSDB18-HQ score within 4e19 operations, about a week on an RTX 4090. IT HAS NOT BEEN
# TRAINED. "Race" marks a choice that rests on minutes of training on a CPU (docs/reference/measurements.md), and "paper" one that
# rests on an author's run at full size (docs/tutorials/musdb.md).
audio:
  chunk_size: 352800  # paper: Gaborformer's. In the race, the chunk's length was a tie.

model:
  # Race and paper: the Gabor transform beat the STFT, and Gaborformer has the best published score. The conformer won
  # the race, but no published run shows it near the band-split networks at full size.
  frontend: gabor
  bands: budget10  # paper: coarse bands first, as they cost less. In the race, finer ones were a tie.
  # A judgement: with under a third of Gaborformer's operations, half of its parameters and over half of its steps.
  dim: 384
  heads: 6
  depth: 14

training:
  model_type: gaborformer
  instruments: [vocals, drums, bass, other]
  num_epochs: 160
  num_steps: 2000
  batch_size: 8
  micro_batch_size: 2  # Smaller passes fit the card without the third more operations that recomputing takes.
  # Paper: the optimizer, schedule, loss and average are Gaborformer's. In the race, Muon and AdamW were a tie. The STFT
  # loss lost there, as it more than doubled a small network's step, but beside this one it costs little.
  optimizer: adamw
  lr: 3.0e-4
  weight_decay_on_vectors: false
  scheduler: cosine_scheduler
  num_warmup_steps: 4000
  final_lr_ratio: 0.1
  grad_clip: 1
  loss: [l1_loss, stft_l1_loss]
  ema_momentum: 0.999
  # Race: every band-split entry started so. This shortens the first steps, and may not matter after a week.
  mask_init: even
  feature_init: magnitudes
  stages:
    - model.bands: budget10-mid
      training: {num_epochs: 50, lr: 1.0e-4, num_warmup_steps: 1000, micro_batch_size: 1}
    - model.bands: budget10-mid-2k65
      training: {num_epochs: 20, keep_best: 14}  # for export --best_average

optimizer:
  weight_decay: 0.01

augmentations:
  enable: true
  loudness: true
  loudness_min: 0.25
  loudness_max: 1.25
  # Paper: SubRoformer's author changes pitch and EQ this often. In the race, doing so was a tie.
  all: {channel_shuffle: 0.5, random_polarity: 0.5, varispeed: 0.1, random_eq: 0.1}

inference:
  batch_size: 4
