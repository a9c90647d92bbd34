"""census.py DATA_FOLDER JOB_FOLDER: wide & deep on the UCI Adult files."""

import sys

import estimo
from estimo import feature_column as fc

NAMES = "age workclass fnlwgt education education_num marital_status occupation relationship race gender capital_gain capital_loss hours_per_week native_country income".split()  # noqa: E501
NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
WORDS = ["workclass", "education", "marital_status", "occupation", "relationship"]


def main(data: str, model_dir: str) -> None:
    words = [fc.categorical_column_with_vocabulary_list(name) for name in WORDS]
    ages = fc.bucketized_column(fc.numeric_column("age"), [18, 25, 30, 35, 40, 45, 50, 55, 60, 65])
    crosses = [fc.crossed_column(keys, 1000) for keys in (["education", "occupation"], [ages, "education"])]  # type: ignore[arg-type]
    estimator = estimo.DNNLinearCombinedClassifier(
        model_dir,
        linear_feature_columns=[*words, ages, *crosses],
        dnn_feature_columns=[
            *(fc.numeric_column(name, normalize=True) for name in NUMBERS),
            *map(fc.indicator_column, words),
        ],
        dnn_hidden_units=[100, 50],
        label_vocabulary=["<=50K", ">50K"],
        label="income",
    )
    estimator.train(f"{data}/adult.data", num_epochs=5, batch_size=40, settings={"names": NAMES})

    # The test file has a note on its first line, and a full stop after each label.
    with open(f"{data}/adult.test") as file:
        rows = [tuple(line.strip().rstrip(".").split(", ")) for line in file if "," in line]
    print(estimator.evaluate(rows, feed_order=NAMES))


if __name__ == "__main__":
    main(*sys.argv[1:])
