"""Optimizers and schedules, with Keras's arguments. Those that end in `Optimizer` have TensorFlow 1's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Union

from ._graph import Tensor


@dataclass(frozen=True)
class Schedule:
    settings: dict[str, Any]


Rate = Union[float, Schedule, None]


class Optimizer:
    """`clip` is `clipvalue`, `clipnorm` or `global_clipnorm`. With no rate, it has estimo's default."""

    def __init__(self, kind: str, learning_rate: Rate, **settings: Any) -> None:
        rate = learning_rate.settings if isinstance(learning_rate, Schedule) else learning_rate
        settings.pop("name", None)
        self.settings = {"type": kind, "learning_rate": rate, **settings}

    def minimize(self, loss: Tensor, global_step: Any = None) -> TrainOp:
        """Trains every trainable variable that the loss depends on. Steps count themselves."""
        return TrainOp(self, loss)


@dataclass(frozen=True, eq=False)
class TrainOp:
    optimizer: Optimizer
    loss: Tensor


class SGD(Optimizer):
    def __init__(
        self, learning_rate: Rate = None, momentum: float = 0.0, nesterov: bool = False, **clip: float
    ) -> None:
        super().__init__("sgd", learning_rate, momentum=momentum, nesterov=nesterov, **clip)


class Adagrad(Optimizer):
    def __init__(
        self, learning_rate: Rate = None, initial_accumulator_value: float = 0.1, epsilon: float = 1e-7, **clip: float
    ) -> None:
        super().__init__(
            "adagrad", learning_rate, initial_accumulator_value=initial_accumulator_value, epsilon=epsilon, **clip
        )


class Adam(Optimizer):
    _KIND = "adam"

    def __init__(
        self,
        learning_rate: Rate = None,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **clip: float,
    ) -> None:
        super().__init__(self._KIND, learning_rate, beta_1=beta_1, beta_2=beta_2, epsilon=epsilon, **clip)


class LazyAdam(Adam):
    """Moves only the rows of a table that a batch looks up."""

    _KIND = "lazy_adam"


class Ftrl(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = None,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        **clip: float,
    ) -> None:
        if learning_rate_power != -0.5:
            raise ValueError("estimo's FTRL has only the learning_rate_power -0.5")
        strengths = {"l1": l1_regularization_strength, "l2": l2_regularization_strength, "beta": beta}
        strengths["l2_shrinkage_regularization_strength"] = l2_shrinkage_regularization_strength
        super().__init__(
            "ftrl", learning_rate, initial_accumulator_value=initial_accumulator_value, **strengths, **clip
        )


class AdamOptimizer(Adam):
    def __init__(
        self, learning_rate: Rate = None, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon)


class MomentumOptimizer(SGD):
    def __init__(self, learning_rate: Rate, momentum: float, use_nesterov: bool = False) -> None:
        super().__init__(learning_rate, momentum, use_nesterov)


GradientDescentOptimizer, AdagradOptimizer, FtrlOptimizer = SGD, Adagrad, Ftrl


def _decay(kind: str, initial_learning_rate: float, decay_steps: int, **settings: Any) -> Schedule:
    return Schedule(
        {"type": kind, "initial_learning_rate": initial_learning_rate, "decay_steps": decay_steps, **settings}
    )


def ExponentialDecay(
    initial_learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Schedule:
    return _decay("exponential_decay", initial_learning_rate, decay_steps, decay_rate=decay_rate, staircase=staircase)


def InverseTimeDecay(
    initial_learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Schedule:
    return _decay("inverse_time_decay", initial_learning_rate, decay_steps, decay_rate=decay_rate, staircase=staircase)


def PolynomialDecay(
    initial_learning_rate: float,
    decay_steps: int,
    end_learning_rate: float = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
) -> Schedule:
    return _decay(
        "polynomial_decay",
        initial_learning_rate,
        decay_steps,
        end_learning_rate=end_learning_rate,
        power=power,
        cycle=cycle,
    )


def CosineDecay(
    initial_learning_rate: float,
    decay_steps: int,
    alpha: float = 0.0,
    warmup_target: float | None = None,
    warmup_steps: int | None = None,
) -> Schedule:
    return _decay(
        "cosine_decay",
        initial_learning_rate,
        decay_steps,
        alpha=alpha,
        warmup_target=warmup_target,
        warmup_steps=warmup_steps,
    )


def PiecewiseConstantDecay(boundaries: Sequence[int], values: Sequence[float]) -> Schedule:
    return Schedule({"type": "piecewise_constant_decay", "boundaries": list(boundaries), "values": list(values)})
