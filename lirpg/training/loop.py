"""The one loop, for every learner and reward: collect, update, log, checkpoint."""

import math
import shlex
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from statistics import fmean
from typing import Any

import torch

from lirpg import seeding
from lirpg.agent import Agent
from lirpg.envs.collector import DIVERGED, Collected, Collector
from lirpg.errors import Interrupted, RunError, Stopped, UsageError, describe, notify
from lirpg.learners.base import Learner
from lirpg.runs import checkpoint, curve, identity
from lirpg.runs.averages import Averages
from lirpg.runs.folder import RunFolder
from lirpg.runs.logs import Logs
from lirpg.runs.provenance import origin
from lirpg.runs.terminal import Terminal
from lirpg.runs.wandb_sink import WandbSink
from lirpg.training import signals

Callback = Callable[[dict[str, float]], Any]

_REWARD_SNAPSHOTS = 10


class Loop:
    def __init__(
        self,
        folder: RunFolder,
        learner: Learner,
        collector: Collector,
        compiled: bool,
        callback: Callback | None,
    ) -> None:
        self.folder, self.learner, self.collector = folder, learner, collector
        self.config, self.compiled, self.callback = learner.config, compiled, callback
        self.stride = learner.rollout_steps * self.config.env.num_envs
        self.saved_at: int | None = None
        self.eval_return: float | None = None
        self.earlier_seconds, self.started = 0.0, time.monotonic()
        self.in_callback = self.stopped = False

    def run(self, saved: dict[str, Any] | None) -> dict[str, Any]:
        if saved:
            self._restore(saved)
        self.origin = origin(self.config, self.folder.read_summary(), self.learner.steps)
        self.averages = Averages(saved and saved["averages"])
        try:
            self.folder.write_config(self.config)  # first, since `resume` needs nothing else
            self.origin["config_hash"] = identity.config_hash(self.folder)
            self.logs = Logs(self.folder, saved and saved["logs"])
        except OSError as error:
            raise RunError(f"cannot write to {self.folder.path} ({error}).") from error
        if saved:
            saved.clear()  # it may hold a second copy of the replay buffer
        status = "failed"
        self.wandb = WandbSink(self.config, self.folder.path)
        try:
            with closing(self.logs), signals.deferred() as received:
                self._begin()
                self._train(received)
                early = self.learner.steps < self.config.total_steps
                self._finish(early)
            status = "stopped" if early else "finished"
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        except Exception as error:
            if self.in_callback:  # the caller's own exception, perhaps meant to stop the run
                raise
            raise RunError(self._explain(error)) from error
        finally:
            with suppress(OSError):  # nothing may hide the first error
                self._summarize(status)
            self.wandb.close(failed=status not in ("finished", "stopped"))
        return self.folder.read_summary()

    def _begin(self) -> None:
        self._summarize("running")
        notify(f"run folder: {self.folder.path}")
        for step, path in checkpoint.rewards(self.folder).items():
            if step > self.learner.steps:
                path.unlink()
        if self.saved_at is None:
            seeding.seed_globals(self.config.seed)
            self.collector.start()
            self._snapshot_reward()

    def _train(self, received: list[int]) -> None:
        config, learner = self.config, self.learner
        self.logged = learner.steps, time.monotonic()
        shown = summarized = time.monotonic()
        with closing(Terminal(learner.steps, config.total_steps)) as terminal:
            while learner.steps < config.total_steps and not (received or self.stopped):
                self._update(self.collector.collect(learner.explore, learner.rollout_steps))
                evaluating = self._due(config.eval_every)
                if evaluating or self._due(config.log_every):
                    self._log(evaluating)
                if self._due(-(-config.total_steps // _REWARD_SNAPSHOTS)):
                    self._snapshot_reward()
                if self._due(config.checkpoint_every):
                    self._save()
                if (now := time.monotonic()) - shown > 0.2:
                    shown = now
                    terminal.show(learner.steps, self.logs.final_return)
                if now - summarized > 2:
                    summarized = now
                    self._summarize("running")
            terminal.show(learner.steps, self.logs.final_return, last=True)
        self._save()
        if received:
            raise Interrupted(
                f"{signal.Signals(received[0]).name} stopped the run at step {learner.steps:,}, "
                f"which is saved. Go on with: lirpg resume {shlex.quote(str(self.folder.path))}",
                received[0],
            )

    def _due(self, every: int) -> bool:
        """Whether the last rollout passed a multiple of `every`."""
        steps = self.learner.steps
        return every > 0 and steps // every > (steps - self.stride) // every

    def _update(self, collected: Collected) -> None:
        (rollout, hidden, episodes), learner = collected, self.learner
        if episodes:
            self.logs.add_episodes(episodes)
        # Scoring costs a pass of the reward network, so only the steps near a log point get it.
        # It comes before the update, so that a reward is judged on steps that it has not fitted.
        sample = 256 if learner.spaces.bytes else 2048
        to_go = -(learner.steps + 1) % self.config.log_every + 1
        if learner.intrinsic and to_go <= max(sample, self.stride):
            reward = learner.intrinsic(rollout.obs, rollout.action, rollout.next_obs)
            if reward.isfinite().all():  # 1/√n is not, until the source has observed these steps
                self.averages.add_rewards(reward.cpu().numpy(), hidden)
        # Adam's moments decay into denormal numbers, on which a CPU is many times slower.
        # The environments keep them, so that they behave as they do anywhere else.
        torch.set_flush_denormal(True)
        try:
            metrics = {name: value.item() for name, value in learner.learn(rollout).items()}
        finally:
            torch.set_flush_denormal(False)
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(f"{name} is {value}. {DIVERGED}")
        self.averages.add(metrics)

    def _log(self, evaluating: bool) -> None:
        learner, logs, now = self.learner, self.logs, time.monotonic()
        row: dict[str, float] = {"step": learner.steps, "episodes": logs.count}
        if logs.final_return is not None:
            row |= {"final_return": logs.final_return, "episode_length": fmean(logs.lengths)}
        row |= self.averages.take(bounded=self.config.intrinsic.kind == "lirpg")
        if learner.steps > self.logged[0]:
            row["time/steps_per_second"] = (learner.steps - self.logged[0]) / (now - self.logged[1])
        if evaluating:
            episodes = Agent(learner, self.folder).evaluate(self.config.eval_episodes)
            row["eval/return"] = self.eval_return = fmean(total for total, _ in episodes)
        row["time/wall_seconds"] = self._seconds()
        logs.add_metrics(row)
        self.wandb.log(row)
        if self.callback:
            self.in_callback = True
            try:
                self.callback(row)
            except Stopped:
                self.stopped = True
            self.in_callback = False
        self.logged = learner.steps, time.monotonic()

    def _finish(self, early: bool) -> None:
        """This comes after the last checkpoint, so an extended run's logs bear no trace of it."""
        config = self.config
        if not early:
            if not self._due(config.eval_every) and (
                config.eval_every or not self._due(config.log_every)
            ):
                self._log(evaluating=config.eval_every > 0)
            self._snapshot_reward()
        curve.draw(self.folder, config, self.logs.count)

    def _snapshot_reward(self) -> None:
        if self.learner.intrinsic:
            snapshot = self.learner.intrinsic.snapshot()
            checkpoint.save_reward(self.folder, self.learner.steps, snapshot)

    def _save(self) -> None:
        if self.saved_at == self.learner.steps:
            return
        for name, model in self.learner.models.items():
            if not model.state.params.isfinite().all():
                raise RunError(f"a weight of the {name} network is NaN or infinite. {DIVERGED}")
        state = {
            "spaces": self.learner.spaces.state_dict(),
            "learner": self.learner.state_dict(),
            "collector": self.collector.state_dict(),
            "logs": self.logs.state_dict(),
            "averages": self.averages.state_dict(),
            "global_streams": seeding.global_state(),
            "compiled": self.compiled,
            "eval_return": self.eval_return,
            "wall_seconds": self._seconds(),
        }
        checkpoint.save(self.folder, state)
        self.saved_at = self.learner.steps

    def _restore(self, saved: dict[str, Any]) -> None:
        with checkpoint.fitting(self.folder):
            self.learner.load_state_dict(saved["learner"])
            self.learner.cut(self.collector.load_state_dict(saved["collector"]))
        seeding.set_global_state(saved["global_streams"])
        self.eval_return, self.earlier_seconds = saved["eval_return"], saved["wall_seconds"]
        self.saved_at = self.learner.steps

    def _seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.started

    def _summarize(self, status: str) -> None:
        summary = {
            "status": status,
            "steps": self.learner.steps,
            "total_steps": self.config.total_steps,
            "episodes": self.logs.count,
            "final_return": self.logs.final_return,
            "eval_return": self.eval_return,
            "wall_seconds": round(self._seconds(), 2),
            "compiled": self.compiled,
        }
        self.folder.write_summary(summary | self.origin)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, RunError | UsageError):
            cause = str(error)
        elif isinstance(error, OSError) and error.errno:
            cause = f"cannot write to {self.folder.path} ({error.strerror})."
        else:
            cause = f"{describe(error)}. Set LIRPG_TRACEBACK=1 to see where."
        kept = "There is no checkpoint yet."
        if self.saved_at is not None:
            kept = f"The checkpoint of step {self.saved_at:,} is kept, for `lirpg resume`."
        return f"after step {self.learner.steps:,}, {cause} {kept}"
