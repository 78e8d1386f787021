"""Recording an episode, with or without a display."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg.envs.carried import Carried
from lirpg.envs.guards import closed_after
from lirpg.errors import UsageError, describe, require


@contextmanager
def recorder(
    file: str | os.PathLike[str] | None, make: Callable[..., Carried]
) -> Iterator[tuple[Carried, Callable[[], None]]]:
    """An environment, and a function that adds its present frame to `file`, if there is one."""
    if file is None:
        with closed_after((copy := make()).env):
            yield copy, lambda: None
        return
    path = Path(file)
    if path.suffix.lower() not in (".mp4", ".gif") or not path.parent.is_dir():
        raise UsageError(
            f"cannot write a video to {path}. Name an .mp4 or .gif in a folder that exists."
        )
    imageio = require("imageio.v2", "video", "a video")
    require("imageio_ffmpeg", "video", "a video")
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    partial = path.with_name(f".partial-{path.name}")
    with closed_after((copy := make(render_mode="rgb_array")).env) as env:
        fps = env.metadata.get("render_fps") or 30
        timing = {"fps": fps, "macro_block_size": 2, "ffmpeg_log_level": "error"}
        if path.suffix.lower() == ".gif":
            timing = {"duration": max(20, 1000 / fps), "loop": 0}
        try:
            with imageio.get_writer(partial, **timing) as writer:
                yield copy, lambda: writer.append_data(_frame(env))
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _frame(env: gym.Env) -> np.ndarray:
    try:
        frame: Any = env.render()
    except Exception as error:
        raise UsageError(
            f"the environment cannot draw itself ({describe(error)}). With no display, MuJoCo "
            "needs EGL (on Debian, libegl1 and libgl1-mesa-dri) or MUJOCO_GL=osmesa."
        ) from error
    if np.ndim(frame) != 3:
        raise UsageError("a video needs render() to return an image when render_mode is rgb_array.")
    if frame.dtype != np.uint8:
        frame = (frame * (255 if frame.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    zoom = max(1, 200 // max(frame.shape[:2]))  # MinAtar draws ten pixels by ten
    return frame.repeat(zoom, 0).repeat(zoom, 1)
