"""`meta.estimator=implicit`: the meta-gradient at the learner's optimum (Gupta et al., 2023).

There θ = F(θ, η), where F is the learner's step. By the implicit function theorem,

    dθ/dη = (I − J)⁻¹ ∂F/∂η = Σᵢ Jⁱ ∂F/∂η,    with J = ∂F/∂θ.

For SGD, J = I − α H, and this is −H⁻¹ ∂²L/∂θ∂η. The first term of the Neumann series is the
one-step meta-gradient. Each further one costs a product with the Hessian, and looks a step further
ahead, as if the learner went on with the same batch. θ includes the optimiser's moments, so the
series converges wherever the learner's own steps do.
"""

from typing import Any

import torch

from lirpg.trees import leaves


def further_terms(terms: int, loss: Any, before: Any, after: Any) -> Any:
    """A number whose gradient in η is the series without its first term."""
    inputs = leaves(before)
    places = [i for i, output in enumerate(leaves(after)) if output.requires_grad]
    inputs, outputs = ([tree[i] for i in places] for tree in (inputs, leaves(after)))
    total: Any = 0
    for _ in range(terms - 1):
        slopes = torch.autograd.grad(loss, inputs, retain_graph=True, allow_unused=True)
        pairs = zip(slopes, outputs, strict=True)
        loss = sum((slope * output).sum() for slope, output in pairs if slope is not None)
        total = total + loss
    return total
