"""A user's own network, with its mistakes turned into messages that name the config key."""

import copy
from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.references import resolve
from lirpg.errors import UsageError, describe
from lirpg.networks.recurrence import avoid_cudnn


def construct(
    reference: str,
    key: str,
    observation_space: Space,
    action_space: Space,
    kwargs: dict[str, Any] | None = None,
) -> Any:
    build = resolve(reference, key)
    try:
        built = build(observation_space, action_space, **copy.deepcopy(kwargs or {}))
    except Exception as error:
        raise UsageError(
            f"{key}: {reference}(observation_space, action_space{', **kwargs' * bool(kwargs)}) "
            f"raised {describe(error)}"
        ) from error
    if not isinstance(built, nn.Module):
        raise UsageError(f"{key}: {reference} must be a subclass of Module.")
    module: Any = built
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        raise UsageError(f"{key}: {reference} has a lazy layer. Give its sizes from the spaces.")
    if any(name.endswith(("weight_u", "._u")) for name, _ in module.named_buffers()):
        raise UsageError(
            f"{key}: {reference} uses spectral_norm, which must change a buffer at every call, and "
            "an update here changes none. Divide the weight by torch.linalg.matrix_norm(weight, 2)."
        )
    avoid_cudnn(module)
    return module.to(torch.get_default_dtype())


def shaped(output: Any, shape: tuple[int, ...], key: str) -> Tensor:
    """`output` with the given shape. [B, 1] passes for [B], but would not be safe further on."""
    if isinstance(output, Tensor) and output.shape in (shape, (*shape, 1)):
        return output.reshape(shape)
    found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise UsageError(f"{key} must return a tensor of shape {list(shape)}, but returned {found}.")


class Custom(nn.Module):
    """Maps a batch to [B], or to [B, outputs] if `outputs` is given."""

    def __init__(
        self,
        reference: str,
        key: str,
        observation_space: Space,
        action_space: Space,
        outputs: int | None = None,
    ) -> None:
        super().__init__()
        self.key, self.shape = key, () if outputs is None else (outputs,)
        self.own = construct(reference, key, observation_space, action_space)

    def forward(self, obs: Tensor, *rest: Tensor) -> Tensor:
        return shaped(self.own(obs, *rest), (len(obs), *self.shape), self.key)
