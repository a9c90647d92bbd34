format_version: 1
input:
  trim: true
  on_bad_row: error
  field_order: [age, job, owns, city, income, rich]
label:
  source: rich
  vocabulary: ["no", "yes"]
columns:
  age: {type: numeric, source: age, normalize: {mean: 44.35, std: 14.190402}}
  job: {type: vocabulary, source: job, dtype: string, num_oov_buckets: 0, values: [pilot, clerk, cook]}
model:
  type: linear_classifier
  n_classes: 2
  loss_reduction: mean
  feature_columns: [age, job]
  optimizer: {type: ftrl, learning_rate: 0.2, initial_accumulator_value: 0.1, l1_regularization_strength: 0, l2_regularization_strength: 0, l2_shrinkage_regularization_strength: 0, beta: 0}
  sparse_combiner: sum
train:
  batch_size: 10
  epochs: 1
  shuffle: true
  shuffle_buffer: 65536
  seed: 0
  cache_mb: 256
  keep_checkpoint_max: 5
  save_summary_steps: 100
eval:
  batch_size: 10
  serving_input: tensors
  keys: []
statistics:
  age: {rows: 600, missing: 0, range: [20, 69], outside: 0.003}
  job: {rows: 600, missing: 0, unknown: 0}
