"""Tries the user's own network and task on noise, so that a wrong shape or type is one clear message at the start."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stemsmith.losses.table import LOSSES, known_coefs
from stemsmith.models.blocks.recompute import statistics_kept
from stemsmith.tasks.building import late_step, rehearsal, sample_batch
from stemsmith.training.passes import Passes
from stemsmith.utils.errors import UserError, blaming, did_you_mean, some_of
from stemsmith.utils.memory import is_out_of_memory


def try_own_code(passes: Passes) -> list[str]:
    """The network must be on the device, and in training mode. Returns what the user should know."""
    task, owner = passes.task, type(passes.task).__name__
    # A task's terms may start late, or take turns.
    steps = [0, late_step(task.config), late_step(task.config) + 1] if task.config.run.own_task else [None]
    try:
        names = list(dict.fromkeys(name for step in steps for name in _terms_at(step, passes)))
    except UserError as error:
        if error.__cause__ and is_out_of_memory(error.__cause__):
            return []  # The first step makes its batch fit.
        raise
    if late := sorted(task.state_dict().keys() - task._state_names):
        raise UserError(f"{owner} makes {late[0]} during a pass, so it would not be saved. Make it in setup(network).")
    if not names:
        raise UserError(f"{owner}.losses returns no term, so nothing would be learnt.")
    for name in known_coefs(task.config).keys() - {*names, *LOSSES, *task.loss.names}:
        advice = did_you_mean(name, names) or f" The terms are {some_of(names, 8)}."
        raise UserError(
            f"training.loss_coefs names {name}, which is not a term of this run's loss.{advice} If it is left from "
            "another run, add --set training.loss_coefs=null."
        )
    return [
        f"The {kind} {name} has no effect, as {owner} returns no term of that name."
        for kind, expected in [("loss", task.loss.names), ("optimizer", list(passes.apart))]
        for name in expected
        if name not in names
    ]


def _terms_at(step: int | None, passes: Passes) -> list[str]:
    task, network, batch = passes.task, passes.network, sample_batch(passes.task, 2).to(passes.device)
    losses = f"{type(task).__name__}.losses"
    forward = f"{type(task).__name__}.forward" if task.config.run.own_task else type(network).__name__
    with rehearsal(task, step), statistics_kept(network):
        with blaming(forward), torch.no_grad():
            estimate, further = passes.forward(batch)
        if not isinstance(estimate, Tensor) or estimate.shape[:1] != (batch.size,):
            raise UserError(
                f"{forward} must return the estimate, with the examples along its first axis, or (estimate, terms), "
                f"but its result is {_describe(estimate)}."
            )
        with blaming(losses):
            terms = task.losses(estimate.detach().float().requires_grad_(), batch)
    _require_terms(further, forward, batch.size)
    _require_terms(terms, losses, batch.size)
    if both := sorted(terms.keys() & further.keys()):
        raise UserError(f"{forward} returns the term {both[0]}, which the loss has too. Rename it.")
    return [*terms, *further]


def _require_terms(terms: object, source: str, examples: int) -> None:
    if not isinstance(terms, Mapping) or not all(isinstance(name, str) for name in terms):
        raise UserError(f"{source} must give its terms as a dict by name, but they are {_describe(terms)}.")
    for name, values in terms.items():
        if not (isinstance(values, Tensor) and values.shape in [(), (examples,)]):
            raise UserError(
                f"The term {name} of {source} must be a tensor with one value for each example, of shape "
                f"({examples},) here, but is {_describe(values)}. Average over every axis but the first."
            )


def _describe(value: object) -> str:
    return f"of shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
