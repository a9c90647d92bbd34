# Written by estimo: the spec that this folder's model was trained with.
format_version: 1
input:
  trim: true
  on_bad_row: error
model:
  type: custom
  label: income
  optimizer: {type: adam, learning_rate: 0.01, beta_1: 0.9, beta_2: 0.999, epsilon: 0.0000001}
train:
  batch_size: 20
  max_steps: 35
  shuffle: true
  shuffle_buffer: 65536
  seed: 0
  cache_mb: 256
  keep_checkpoint_max: 5
  save_summary_steps: 100
eval:
  serving_input: tensors
  batch_size: 20
