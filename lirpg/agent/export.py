"""A policy as one file that runs without lirpg: ONNX, or a program of `torch.export`."""

import copy
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Space, Tuple
from torch.export import Dim, ExportedProgram, ShapesCollection

from lirpg.agent.agent import Agent
from lirpg.agent.policy import Policy
from lirpg.envs.tensor_spaces import leaves
from lirpg.errors import RunError, UsageError, describe, require
from lirpg.networks.memory import memory_size
from lirpg.runs.folder import replacing


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".onnx", ".pt2") or path.is_dir():
        raise UsageError(f"a policy is exported to a file that ends in .onnx or .pt2, not {path}.")
    if path.suffix.lower() == ".onnx":
        require("onnxscript", "export", "a .onnx file")


def inputs(agent: Agent) -> dict[str, Space]:
    """Each array of an observation, and any memory, by the name that it has in ONNX."""
    parts = leaves(agent._spaces.policy_space)
    named = {".".join(["obs", *map(str, keys)]): space for keys, space in parts.items()}
    return named | dict(zip(["state"], _memory(agent), strict=False))


def outputs(agent: Agent) -> dict[str, Space]:
    return dict(zip(["action", "next_state"], [agent.action_space, *_memory(agent)], strict=False))


def _memory(agent: Agent) -> list[Space]:
    size = memory_size(agent.config.network)
    return [Box(-np.inf, np.inf, (size,))] if size else []


def _arguments(agent: Agent) -> Tuple:
    return Tuple([agent._spaces.policy_space, *_memory(agent)])


def export(agent: Agent, file: str | os.PathLike[str]) -> None:
    """Write the agent's deterministic policy, in the format that the file's suffix names."""
    check_path(path := Path(file))
    if agent.config.lifetime.episodes:
        raise UsageError("a run over lifetimes learns a reward, and has no one policy to export.")
    try:
        with _quiet(), _unfused_attention():
            program = _traced(agent)
            onnx = _as_onnx(program, agent) if path.suffix.lower() == ".onnx" else None
    except Exception as error:
        name = agent.config.network.policy or "the policy"
        cause: BaseException = error
        while cause.__cause__:  # the outer ones only say which stage failed
            cause = cause.__cause__
        raise RunError(
            f"torch cannot export {name} ({describe(cause)}). Its forward must be made of "
            "torch's operations, and must not branch on the values or the size of a batch."
        ) from error
    _compare(program, agent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as out:
        if onnx is None:
            torch.export.save(program, out)
        else:
            out.write(onnx)


def _traced(agent: Agent) -> ExportedProgram:
    arrays: list[torch.Tensor] = []
    example = _batch(_arguments(agent), 3, arrays)
    shapes: Any = ShapesCollection()
    batch = Dim("batch")
    for array in arrays:
        shapes[array] = {0: batch}
    # Only the strict tracer keeps `len(obs)` from fixing the size of the batch.
    program = torch.export.export(Policy(agent), example, dynamic_shapes=shapes, strict=True)
    for node in program.graph.nodes:  # a file to hand out should not hold this machine's paths
        node.meta.pop("stack_trace", None)
    return program


def _as_onnx(program: ExportedProgram, agent: Agent) -> bytes:
    names = list(inputs(agent))
    converted: Any = torch.onnx.export(
        program, input_names=names, output_names=list(outputs(agent)), verbose=False
    )
    converted.rename_axes({converted.model.graph.inputs[0].shape[0]: "batch"})
    for node in converted.model.graph.all_nodes():
        node.metadata_props.clear()
    return converted.model_proto.SerializeToString()


def _batch(space: Space, size: int, arrays: list[torch.Tensor]) -> Any:
    """Made-up observations, whose tensors are also added to `arrays`."""
    if isinstance(space, Dict):
        return {key: _batch(part, size, arrays) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(_batch(part, size, arrays) for part in space)
    if isinstance(space, Box) and space.dtype.kind == "f":  # its bounds may be vast
        rows = np.random.default_rng(0).normal(size=(size, *space.shape))
        rows = rows.clip(space.low, space.high)
    else:
        (space := copy.deepcopy(space)).seed(0)
        rows = np.array([space.sample() for _ in range(size)])
    arrays.append(torch.from_numpy(rows.astype(space.dtype)))
    return arrays[-1]


def _compare(program: ExportedProgram, agent: Agent) -> None:
    """A trace freezes whatever a user's network keeps in Python, and says nothing of it."""
    module = program.module()
    for size in (1, 8):
        given = _batch(_arguments(agent), size, [])
        state = given[1] if _memory(agent) else None
        action, found = agent.predict(given[0], state, deterministic=True)[0], module(*given)
        found = found[0] if _memory(agent) else found
        if not np.allclose(found.numpy(), action, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise RunError(
                "the exported policy does not act as the agent does, so nothing was written. "
                "network.policy must draw no random number, and keep no state between calls."
            )


@contextmanager
def _unfused_attention() -> Iterator[None]:
    """ONNX has no form of the one kernel that a transformer's layer becomes in evaluation."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


@contextmanager
def _quiet() -> Iterator[None]:
    """torch's exporters talk of their own internals, and print whole graphs when they fail."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
