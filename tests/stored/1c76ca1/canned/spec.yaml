# Written by estimo: the spec that this folder's model was trained with.
format_version: 1
input:
  trim: true
  on_bad_row: error
  field_order: [age, job, owns, city, income, rich]
label:
  source: rich
  vocabulary: ["no", "yes"]
columns:
  age: {type: numeric, source: age, normalize: {mean: 44.766666, std: 14.088993}}
  job: {type: vocabulary, source: job, dtype: string, num_oov_buckets: 0, values: [pilot, clerk, cook]}
  owns: {type: vocabulary, source: owns, dtype: string, num_oov_buckets: 0, values: ["False", "True"]}
  city: {type: hash, source: city, dtype: string, buckets: 16}
  jobs: {type: embedding, source: job, dimension: 2, combiner: mean, trainable: true}
  pair: {type: crossed, keys: [job, city], buckets: 32}
model:
  type: dnn_linear_combined_classifier
  n_classes: 2
  loss_reduction: mean
  dnn_feature_columns: [age, jobs]
  dnn_optimizer: {type: adagrad, learning_rate: 0.05, initial_accumulator_value: 0.1, epsilon: 0.0000001}
  dnn_hidden_units: [4]
  dnn_activation_fn: relu
  dnn_dropout: 0
  batch_norm: false
  linear_feature_columns: [city, job, owns, pair]
  linear_optimizer: {type: ftrl, learning_rate: 0.2, initial_accumulator_value: 0.1, l1_regularization_strength: 0, l2_regularization_strength: 0, l2_shrinkage_regularization_strength: 0, beta: 0}
  linear_sparse_combiner: sum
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
  every_steps: 10
  holdout: 0.2
  holdout_seed: 0
  batch_size: 20
  exporters: [{type: final, name: final, exports_to_keep: 5, serving_input: tensors}, {type: best, name: best, metric: average_loss, exports_to_keep: 1, serving_input: tensors}]
statistics:
  age: {rows: 480, missing: 0, range: [20, 69], outside: 0.004}
  job: {rows: 480, missing: 0, unknown: 0}
  owns: {rows: 480, missing: 0, unknown: 0}
  city: {rows: 480, missing: 0, unknown: 0, common: [122193133, 1539068713, 4291818325]}
