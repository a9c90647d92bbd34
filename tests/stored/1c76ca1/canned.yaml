input: {train_files: [people.csv]}
label: {source: rich, vocabulary: ["no", "yes"]}
columns:
  age: {type: numeric, normalize: true}
  job: vocabulary
  owns: vocabulary
  city: {type: hash, buckets: 16}
  jobs: {type: embedding, source: job, dimension: 2}
  pair: {type: crossed, keys: [job, city], buckets: 32}
model: {type: dnn_linear_combined_classifier, linear_feature_columns: [job, owns, city, pair],
        dnn_feature_columns: [age, jobs], dnn_hidden_units: [4]}
train: {batch_size: 20, max_steps: 35}
eval: {holdout: 0.2, every_steps: 10, exporters: [final, {type: best, exports_to_keep: 1}]}
