"""ratings.py TRAIN TEST JOB_FOLDER: matrix factorisation, on files with `userId`, `movieId` and `rating`."""

import sys
from typing import Any

import estimo
from estimo import ops


def model_fn(features: dict[str, Any], labels: Any, mode: str, params: dict[str, int]) -> estimo.EstimatorSpec:
    def looked_up(field: str) -> tuple[ops.Tensor, ops.Tensor]:
        start = estimo.initializers.random_normal(stddev=0.05)
        factors = estimo.get_variable(f"{field}/factors", [params[field], params["rank"]], initializer=start)
        biases = estimo.get_variable(f"{field}/biases", [params[field]], initializer="zeros")
        return ops.embedding_lookup(factors, features[field]), ops.embedding_lookup(biases, features[field])

    (user, user_bias), (movie, movie_bias) = looked_up("userId"), looked_up("movieId")
    rating = ops.reduce_sum(user * movie, axis=1) + user_bias + movie_bias + 3.5
    if mode == estimo.ModeKeys.PREDICT:
        return estimo.EstimatorSpec(mode, predictions={"rating": rating})
    loss = estimo.losses.mean_squared_error(labels, rating, reduction="sum")
    metrics = {"rmse": estimo.metrics.root_mean_squared_error(labels, rating)}
    train_op = estimo.optimizers.Adagrad(0.05, initial_accumulator_value=10).minimize(loss)
    return estimo.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops=metrics)


def main(train: str, test: str, model_dir: str) -> dict[str, Any]:
    params = {"userId": 1000, "movieId": 200_000, "rank": 32}
    estimator = estimo.Estimator(model_fn, model_dir, params=params, label="rating")
    return estimator.train(train, num_epochs=10, batch_size=1024).evaluate(test)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
