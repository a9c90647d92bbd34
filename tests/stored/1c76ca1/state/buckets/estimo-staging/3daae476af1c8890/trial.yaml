input: {train_files: [people.csv], eval_files: [people.csv]}
label: {source: rich, vocabulary: ["no", "yes"]}
columns: {age: {type: numeric, normalize: true}, job: vocabulary}
model: {type: linear_classifier, feature_columns: [age, job]}
