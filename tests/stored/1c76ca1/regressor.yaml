input: {train_files: [people.parquet]}
label: income
columns: {age: {type: numeric, normalize: true}, job: vocabulary, owns: vocabulary}
model: {type: linear_regressor, feature_columns: [age, job, owns]}
train: {batch_size: 20, max_steps: 35}
