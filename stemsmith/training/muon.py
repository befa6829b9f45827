"""Muon for tensors of two or more dimensions and AdamW for the rest, as one optimizer.

torch's own Muon takes only matrices, and a separate AdamW could not share its scaler step or its shards.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw

DEFAULTS: dict[str, dict[str, Any]] = {
    "muon_group": {"momentum": 0.95, "nesterov": True, "ns_steps": 5, "use_adjusted_lr": False, "weight_decay": 0.0},
    "adam_group": {"betas": (0.9, 0.95), "eps": 1e-10, "weight_decay": 0.0},
}


def group_of(parameter: Tensor) -> str:
    return "muon_group" if parameter.ndim >= 2 else "adam_group"


class Muon(Optimizer):
    """Each parameter group brings all the options of its kind in `DEFAULTS`."""

    def __init__(self, params: Any, lr: float) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update = _muon_update if group_of(parameter) == "muon_group" else _adamw_update
                    update(parameter, parameter.grad, self.state[parameter], group)


def _muon_update(parameter: Tensor, grad: Tensor, state: dict[str, Tensor], group: dict[str, Any]) -> None:
    if not state:
        state["momentum_buffer"] = torch.zeros_like(parameter)
    momentum = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
    direction = (grad.lerp(momentum, group["momentum"]) if group["nesterov"] else momentum).flatten(1)
    rows, columns = direction.shape
    # By default an update is as large as AdamW's, so that the two can share a learning rate.
    size = max(1, rows / columns) ** 0.5 if group["use_adjusted_lr"] else 0.2 * max(rows, columns) ** 0.5
    parameter.mul_(1 - group["lr"] * group["weight_decay"])
    parameter.sub_(_orthogonalise(direction, group["ns_steps"]).reshape(parameter.shape), alpha=group["lr"] * size)


def _orthogonalise(matrix: Tensor, steps: int) -> Tensor:
    """A quintic Newton-Schulz iteration, which pushes every singular value towards 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise(matrix.T, steps).T
    x = matrix / matrix.norm().clamp(min=1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(steps):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
    return x


def _adamw_update(parameter: Tensor, grad: Tensor, state: dict[str, Tensor], group: dict[str, Any]) -> None:
    if not state:
        state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(grad), exp_avg_sq=torch.zeros_like(grad))
    beta1, beta2 = group["betas"]
    options = {key: group[key] for key in ("lr", "eps", "weight_decay")}
    tensors: tuple[Any, ...] = [parameter], [grad], [state["exp_avg"]], [state["exp_avg_sq"]], [], [state["step"]]
    adamw(*tensors, beta1=beta1, beta2=beta2, amsgrad=False, maximize=False, **options)
