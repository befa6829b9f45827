# Gaborformer as its author trained it on MUSDB18-HQ, in four stages with ever finer bands. docs/tutorials/musdb.md has the
# sources, the cost and what differs. It has not been trained here.
audio:
  chunk_size: 352800

model:
  bands: budget10
  use_torch_checkpoint: true

training:
  model_type: gaborformer
  instruments: [vocals, drums, bass, other]
  num_epochs: 200
  num_steps: 2000
  batch_size: 8
  micro_batch_size: 4  # to fit 24 GB
  optimizer: adamw
  lr: 3.0e-4
  weight_decay_on_vectors: false
  scheduler: cosine_scheduler
  num_warmup_steps: 4000
  final_lr_ratio: 0.1
  grad_clip: 1
  loss: [l1_loss, stft_l1_loss]
  ema_momentum: 0.999
  stages:
    - {model.bands: budget10-mid, training.num_epochs: 20, training.lr: 1.0e-4, training.num_warmup_steps: 1000}
    - {training.num_epochs: 50}
    - {model.bands: budget10-mid-2k65, training.num_epochs: 30, training.keep_best: 14}  # for export --best_average

optimizer:
  weight_decay: 0.01

augmentations:
  enable: true
  loudness: true
  loudness_min: 0.25
  loudness_max: 1.25
  all: {channel_shuffle: 0.5}

inference:
  batch_size: 4
