"""`stemsmith.Task`: what a training step computes. The trainer does the rest."""

from collections.abc import Mapping

from ml_collections import ConfigDict
from torch import Tensor, nn
from torch.optim import Optimizer

from stemsmith.data.batches import MapStyle
from stemsmith.losses.loss import Loss
from stemsmith.tasks.separation import Separation

Terms = Mapping[str, Tensor]
"""Terms of the loss by name. Each is one value for each example, or their mean."""


class Task(Separation, nn.Module):
    """Customises the training step. Override any of the methods below; `docs/how-to/extending.md` has an example.

    Any modules and parameters that a task holds are moved to the device, trained, synchronised, saved and resumed like
    the network's. They are stored in the last checkpoint only.

    A batch is a dict from names to tensors. It may hold only some of a step's examples.
    """

    loss: Loss
    """The terms that `training.loss` names. It is set once the constructor has run."""
    _state_names: set[str]

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.step = 0
        """The number of optimizer steps that are finished."""

    def setup(self, network: nn.Module) -> None:
        """Called once the network has its starting weights. Create here any module made from it, such as a copy."""

    def examples(self, source: MapStyle) -> MapStyle:
        """Return the dataset to train on. `source` is the dataset of the run's songs.

        `source[index]` is a dict with a `mixture` of shape `(channels, samples)`, a `target` of shape
        `(stems, channels, samples)`, and `present`, which says whether each stem counts in the loss. You may add
        further arrays and numbers to an example. Each example must depend only on the source and its index, and the
        dataset must be picklable.
        """
        return source

    def forward(self, network: nn.Module, batch: Mapping[str, Tensor]) -> Tensor | tuple[Tensor, Terms]:
        """Run the network on a batch. This method is called under autocast.

        Return the estimate, or a pair of the estimate and a dict of further loss terms.
        """
        return network(batch["mixture"])

    def losses(self, estimate: Tensor, batch: Mapping[str, Tensor]) -> Terms:
        """Return the terms of the loss by name, in fp32 and without their coefficients."""
        return self.loss.unweighted(estimate, batch["target"], batch["mixture"], batch.get("present"))

    def optimizers(self) -> Mapping[str, Optimizer]:
        """Return optimizers for the task's own parameters, each keyed by the name of the loss term that it minimises.

        Those parameters are trained by that term alone, and the term trains nothing else. The name `loss` stands for
        the sum of the other terms, which trains the network. Parameters without an optimizer are trained on that sum,
        by Adam at `training.lr`.
        """
        return {}

    def after_step(self, network: nn.Module) -> None:
        """Called on every rank after each update. Use it for what learns without a gradient, like a mean teacher."""
