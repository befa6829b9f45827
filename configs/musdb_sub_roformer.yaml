# The small SubRoformer as its author trained it on MUSDB18-HQ. docs/tutorials/musdb.md has the sources, the cost and what
# differs. It has not been trained here. Its effects need the extra `audiomentations`.
audio:
  chunk_size: 96000
  min_mean_abs: 0.001

model:
  dim: 384
  n_layers: 6
  patch_size: [4, 1]

training:
  model_type: sub_roformer
  instruments: [vocals, bass, drums, other]
  num_epochs: 200
  num_steps: 5000
  batch_size: 4
  optimizer: adamw
  lr: 3.0e-4
  scheduler: cosine_scheduler
  num_warmup_steps: 1000
  grad_clip: 1
  ema_momentum: 0.999

optimizer:
  betas: [0.9, 0.95]
  weight_decay: 0

augmentations:
  enable: true
  loudness: true
  mixup: true
  all:
    channel_shuffle: 0.5
    random_inverse: 0.1
    random_polarity: 0.5
    pitch_shift: 0.1
    pitch_shift_min_semitones: -5
    pitch_shift_max_semitones: 5
    seven_band_parametric_eq: 0.1
    tanh_distortion: 0.1
  bass:
    pitch_shift_min_semitones: -2
    pitch_shift_max_semitones: 2
    seven_band_parametric_eq_min_gain_db: -3
    seven_band_parametric_eq_max_gain_db: 6
    tanh_distortion_max: 0.5
  drums:
    tanh_distortion_max: 0.6
  other:
    pitch_shift_min_semitones: -4
    pitch_shift_max_semitones: 4
    seven_band_parametric_eq: 0
    tanh_distortion: 0
    gaussian_noise: 0.1
    time_stretch: 0.1

inference:
  window: triangle
  num_overlap: 4
  batch_size: 4
