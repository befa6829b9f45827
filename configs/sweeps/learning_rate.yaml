# A sweep for `wandb sweep`. Put in your own recipe, songs and keys. Each trial gets a subfolder of --results_path.
program: stemsmith
method: grid
metric:
  name: best_score
  goal: maximize

parameters:
  training.lr:
    values: [0.001, 0.003]
  training.loss:
    values: [snr_loss, l1_loss]

command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - train
  - --config_path=bs_roformer_small
  - --data_path=songs/train
  - --valid_path=songs/valid
  - --results_path=runs/sweep
  - --training.num_epochs=2
  - --training.num_steps=100
  - ${args}
