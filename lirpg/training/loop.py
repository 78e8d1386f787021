"""The one loop, for every learner and reward: collect, update, log, checkpoint."""

import math
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from lirpg import seeding
from lirpg.agent import Agent
from lirpg.compilation import Program, intercepted
from lirpg.envs.collector import DIVERGED, Collector
from lirpg.errors import Interrupted, RunError, Stopped, UsageError, describe, notify
from lirpg.runs import checkpoint, curve, identity
from lirpg.runs.averages import Averages
from lirpg.runs.folder import RunFolder
from lirpg.runs.limits import broken_limits
from lirpg.runs.logs import Logs, means
from lirpg.runs.provenance import origin
from lirpg.runs.tensorboard_sink import TensorBoardSink
from lirpg.runs.terminal import Terminal
from lirpg.runs.wandb_shared import Share
from lirpg.runs.wandb_sink import WandbSink
from lirpg.trainers.base import Trainer
from lirpg.training import callbacks, own_code, signals
from lirpg.training.callbacks import Callback

_REWARD_SNAPSHOTS = 10


def _as_written(program: Program[..., Any], arguments: tuple[Any, ...]) -> Any:
    return program.eagerly(*arguments)


def drive(loop: "Loop", saved: dict[str, Any] | None) -> None:
    """Take one run to its end. What a process has only one of, signals and a terminal, is here."""
    learner, shown = loop.learner, time.monotonic()
    with signals.deferred() as received, loop.opened(saved):
        with closing(Terminal(learner.steps, loop.config.total_steps)) as terminal:
            while loop.going and not received:
                loop.advance()
                if (now := time.monotonic()) - shown > 0.2:
                    shown = now
                    terminal.show(learner.steps, loop.logs.final_return)
            loop.save()  # before any output, which a reader that has stalled could hold up
            terminal.show(learner.steps, loop.logs.final_return, last=True)
        loop.conclude(received[0] if received else None)


class Loop:
    """One run: inside `opened`, call `advance` while it is `going`, and then `conclude`."""

    def __init__(
        self,
        folder: RunFolder,
        learner: Trainer,
        collector: Collector,
        compiled: bool,
        callback: Callback | None,
    ) -> None:
        self.folder, self.learner, self.collector = folder, learner, collector
        self.config, self.compiled, self.callback = learner.config, compiled, callback
        self.stride = learner.rollout_steps * self.config.env.num_envs
        self.saved_at: int | None = None
        self.played_on = False  # past the run's end, for its score
        self.eval_return: float | None = None
        self.earlier_seconds, self.started = 0.0, time.monotonic()
        self.status = "failed"  # until it is known to be anything else
        self.raised: BaseException | None = None  # by the callback, and held until the run is saved
        self.batched = False  # whether a population runs its updates
        self.untraced = False  # once the user's code has changed under its trace
        self.wandb_sink: Callable[..., WandbSink | Share] = WandbSink  # a population may share one

    @contextmanager
    def opened(self, saved: dict[str, Any] | None) -> Iterator[None]:
        """Opens the logs, leaves the true status in the summary, and explains a failure."""
        if saved:
            self._restore(saved)
        self.averages = Averages(saved and saved["averages"])
        with ExitStack() as files:
            try:
                self._open(saved, files)
            except OSError as error:
                raise RunError(f"cannot write to {self.folder.path} ({error}).") from error
            try:
                self._begin()
                yield
            except KeyboardInterrupt:
                self.status = "interrupted"
                raise
            except (Exception, SystemExit) as error:
                if error is self.raised:
                    raise
                raise RunError(self._explain(error)) from error
            finally:
                with suppress(OSError, RunError):  # nothing may hide the first error
                    self._summarize(self.status)
                self.wandb.close(self.status)

    def _open(self, saved: dict[str, Any] | None, files: ExitStack) -> None:
        folder, config = self.folder, self.config
        earlier = folder.read_summary() or (saved or {}).get("origin", {})
        self.origin = origin(config, earlier, self.learner.steps)
        # The config comes first, since `resume` needs nothing else.
        if not folder.config.exists() or folder.read_config().total_steps != config.total_steps:
            folder.write_config(config)
        self.origin["config_hash"] = identity.config_hash(folder)
        self.logs = files.enter_context(closing(Logs(folder, saved and saved["logs"])))
        if saved:
            if saved.get("from_previous"):
                checkpoint.set_damaged_aside(folder)
            saved.clear()  # it may hold a second copy of the replay buffer
        self.sinks: list[TensorBoardSink | WandbSink | Share] = []
        if config.tensorboard:
            logged_before = earlier.get("settings", {}).get("tensorboard", False)
            board = TensorBoardSink(folder, self.earlier_seconds, logged_before)
            self.sinks.append(files.enter_context(closing(board)))
        self.wandb = self.wandb_sink(config, folder.path, earlier.get("wandb"))
        self.sinks.append(self.wandb)
        self.origin["wandb"] = self.wandb.address

    def _begin(self) -> None:
        self._summarize("running")
        notify(f"run folder: {self.folder.path}")
        for step, path in self.folder.snapshots().items():
            if step > self.learner.steps:
                path.unlink()
        if self.saved_at is None:
            seeding.seed_globals(self.config.seed)
            self.collector.start()
            self._snapshot_reward()
        self.traced = own_code.parts(self.learner) if self.compiled or self.batched else []
        self.frozen = own_code.state(self.traced)
        self.logged = self.learner.steps, time.monotonic()

    @property
    def going(self) -> bool:
        return self.learner.steps < self.config.total_steps and self.raised is None

    def advance(self) -> None:
        """One rollout and its update, and whatever then falls due."""
        with intercepted(_as_written) if self.untraced else nullcontext():
            self._advance()

    def _advance(self) -> None:
        config = self.config
        self._step()
        evaluating = self._evaluation_due()
        if evaluating or self._due(config.log_every):
            self._log(evaluating)
        if self._due(-(-config.total_steps // _REWARD_SNAPSHOTS)):
            self._snapshot_reward()
        if self._due(config.checkpoint_every):
            self.save()
        if time.monotonic() - self.summarized > 2:
            self._summarize("running")

    def conclude(self, signal_number: int | None) -> None:
        """Save, and then finish, or raise whatever stopped the run."""
        self.save()
        steps = self.learner.steps
        if signal_number:
            raise Interrupted(
                f"{signal.Signals(signal_number).name} stopped the run at step {steps:,}, "
                f"which is saved. Go on with: lirpg resume {shlex.quote(str(self.folder.path))}",
                signal_number,
            )
        self._reraise()
        if whole := steps >= self.config.total_steps:
            self._finish()
            self._reraise()
        curve.draw(self.folder, self.config, self.logs.count)
        self.status = "finished" if whole else "stopped"

    def _reraise(self) -> None:
        if self.raised is not None and not isinstance(self.raised, Stopped):
            raise self.raised

    def _due(self, every: int) -> bool:
        """Whether the last rollout passed a multiple of `every`."""
        steps = self.learner.steps
        return every > 0 and steps // every > (steps - self.stride) // every

    def _evaluation_due(self) -> bool:
        """A batched simulator would have to drop its episodes, so it waits for the run's end."""
        return not self.config.env.vector_factory and self._due(self.config.eval_every)

    def _step(self) -> None:
        learner = self.learner
        rollout, hidden, episodes = self.collector.collect(learner.explore, learner.rollout_steps)
        if episodes:
            self.logs.add_episodes(episodes)
            self.logs.score(self.collector.scored)
        # Scoring costs a pass of the reward network, so only the steps near a log point get it.
        # It comes before the update, so that a reward is judged on steps that it has not fitted.
        sample = 256 if learner.spaces.bytes else 2048
        to_go = -(learner.steps + 1) % self.config.log_every + 1
        if learner.intrinsic and to_go <= max(sample, self.stride):
            reward = learner.intrinsic_reward(rollout).cpu().numpy()
            if np.isfinite(reward).all():  # 1/√n is not, until the source has observed these steps
                self.averages.add_rewards(reward, hidden)
        with self._flushing():
            self._average(learner.learn(rollout))

    @contextmanager
    def _flushing(self) -> Iterator[None]:
        """Adam's moments decay into denormal numbers, on which a CPU is many times slower.

        The environments of a run with one agent keep them, and so behave as they do elsewhere.
        """
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)

    def _average(self, measured: dict[str, torch.Tensor]) -> None:
        metrics = {name: value.item() for name, value in measured.items()}
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(f"{name} is {value}. {DIVERGED}")
        self.averages.add(metrics)

    def _term_metrics(self) -> dict[str, float]:
        return self.learner.reward.metrics()

    def _log(self, evaluating: bool) -> None:
        learner, logs, now = self.learner, self.logs, time.monotonic()
        row: dict[str, float] = {"step": learner.steps, "episodes": logs.count}
        if logs.final_return is not None:
            row |= {"final_return": logs.final_return, "episode_length": fmean(logs.lengths)}
        row |= means(logs.outcomes) | self._term_metrics()
        row |= self.averages.take(bounded=self.config.intrinsic.kind == "lirpg")
        if learner.steps > self.logged[0]:
            row["time/steps_per_second"] = (learner.steps - self.logged[0]) / (now - self.logged[1])
        agent = Agent(learner, self.folder)
        if evaluating:
            row |= means(agent.outcomes(self.config.eval_episodes), "eval/")
            self.eval_return = row["eval/return"]
        row["time/wall_seconds"] = self._seconds()
        if self.callback:
            try:
                row |= callbacks.call(self.callback, row, agent)
            except BaseException as error:
                self.raised = error
        self._leave_a_stale_trace()
        logs.add_metrics(row)
        for sink in self.sinks:
            sink.log(row)
        self.logged = learner.steps, time.monotonic()

    def _leave_a_stale_trace(self) -> None:
        """A callback may set an attribute of the user's network, as a schedule does."""
        if name := own_code.changed(self.frozen, self.traced):
            steps = self.learner.steps
            notify(f"running eagerly from step {steps:,}, which is slower: {name} changes")
            self.traced, self.frozen, self.untraced, self.compiled = [], {}, True, False
            if isinstance(acting := getattr(self.learner, "policy", None), Program):
                acting.release()  # it is called on arrays, past any interceptor

    def _finish(self) -> None:
        """This comes after the last checkpoint, so an extended run's logs bear no trace of it."""
        config = self.config
        if late := bool(self.logs.count and self.logs.final_return is None):
            self._score_late()
        if config.env.vector_factory:
            self.collector.close()  # which frees the simulator for evaluation
        evaluating = config.eval_every > 0 and not self._evaluation_due()
        if late or evaluating or not (self._evaluation_due() or self._due(config.log_every)):
            self._log(evaluating)
        self._snapshot_reward()
        for breach in broken_limits(self.folder, config):
            notify(f"in the last fifth of the run, {breach}. Train for longer, or ease the limit")
        if self.learner.reward.waiting:
            notify(
                "there was no evidence that the objective depends on any term, so the weights are "
                "as they started. It takes some dozens of episodes that differ in their score: "
                "train for longer, or start from weights that earn the objective now and then"
            )

    def _score_late(self) -> None:
        """Only short episodes have ended, so the others are played out, with no learning."""
        learner, config = self.learner, self.config
        self.played_on, steps = True, max(config.total_steps // config.env.num_envs, 1000)
        for _ in range(0, steps, learner.rollout_steps):
            self.collector.collect(learner.explore, learner.rollout_steps)
            if self.collector.scored:
                return self.logs.score(self.collector.scored)

    def _snapshot_reward(self) -> None:
        if self.learner.intrinsic:
            snapshot = self.learner.intrinsic.snapshot()
            checkpoint.save_reward(self.folder, self.learner.steps, snapshot)

    def save(self) -> None:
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
            "origin": self.origin,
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
            "scored_as_ended": self.collector.queue.as_ended and not self.played_on,
            "eval_return": self.eval_return,
            "wall_seconds": round(self._seconds(), 2),
            "compiled": self.compiled,
        }
        self.folder.write_summary(summary | self._results() | self.origin)
        self.summarized = time.monotonic()

    def _results(self) -> dict[str, Any]:
        weights = self.learner.reward.learned_weights()
        return {**means(self.logs.outcomes), **({"weights": weights} if weights else {})}

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, RunError | UsageError):
            cause = str(error).replace(DIVERGED, self.collector.divergence())
        elif isinstance(error, OSError) and error.errno and self._is_ours(error.filename):
            cause = f"cannot write to {self.folder.path} ({error.strerror})."
        else:
            cause = f"{describe(error)}. Set LIRPG_TRACEBACK=1 to see where."
        kept = "There is no checkpoint yet."
        if self.saved_at is not None:
            kept = f"The checkpoint of step {self.saved_at:,} is kept, for `lirpg resume`."
        return f"after step {self.learner.steps:,}, {cause} {kept}"

    def _is_ours(self, file: Any) -> bool:
        """A user's network may fail to open a file of its own. A failed write names none."""
        return file is None or Path(str(file)).is_relative_to(self.folder.path)
