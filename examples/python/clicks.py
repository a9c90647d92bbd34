"""clicks.py TRAIN TEST JOB_FOLDER: FTRL on files with `clicked`, `user` and `tags`, whose values `||` parts."""

import sys
from typing import Any

import estimo
from estimo import feature_column as fc
from estimo import ops

FIELDS = ["user", "tags"]


def serving_input_fn() -> estimo.ServingInputReceiver:
    inputs = {name: ops.placeholder(ops.string, [None]) for name in FIELDS}
    return estimo.ServingInputReceiver({name: ops.string_split(text, "||") for name, text in inputs.items()}, inputs)


def main(train: str, test: str, model_dir: str) -> dict[str, Any]:
    estimator = estimo.LinearClassifier(
        [fc.categorical_column_with_hash_bucket(name, 10_000, split="||") for name in FIELDS],
        optimizer=estimo.optimizers.Ftrl(0.1, l1_regularization_strength=0.001),
        config=estimo.RunConfig(model_dir, save_checkpoints_steps=100),
        label="clicked",
    )
    exporters = [
        estimo.LatestExporter("latest", serving_input_fn),
        estimo.BestExporter("best", serving_input_fn, metric="auc"),
    ]
    metrics, _ = estimo.train_and_evaluate(
        estimator, estimo.TrainSpec(train, max_steps=500), estimo.EvalSpec(test, exporters=exporters)
    )
    return metrics


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
