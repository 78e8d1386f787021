"""One member's run folder, as training goes: its logs, its checkpoints and its summary."""

import math
import shlex
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import fmean
from typing import Any
from weakref import WeakSet

import numpy as np

from lirpg import seeding
from lirpg.agent import Agent
from lirpg.config import Config
from lirpg.config.rewards import INTRINSIC
from lirpg.engine import new_lives
from lirpg.engine.iteration import TrainState
from lirpg.envs.accounts import DIVERGED
from lirpg.envs.scoring import Ended, Queue
from lirpg.errors import Interrupted, RunError, Stopped, UsageError, describe, notify
from lirpg.lifetimes.cohort import CURVE
from lirpg.runs import checkpoint, curve, identity
from lirpg.runs.averages import Averages
from lirpg.runs.folder import RunFolder
from lirpg.runs.limits import broken_limits
from lirpg.runs.logs import Logs, means
from lirpg.runs.provenance import origin
from lirpg.runs.tensorboard_sink import TensorBoardSink
from lirpg.runs.wandb_shared import Share
from lirpg.runs.wandb_sink import WandbSink
from lirpg.training import callbacks, own_code
from lirpg.training.callbacks import Callback

_REWARD_SNAPSHOTS = 10
_SUMMARY_SECONDS, _SUMMARIES_A_SECOND = 2, 10  # the second is for a whole population


class Record:
    """Call `open`, then `add` after each iteration while it is `going`, and then `conclude`.

    Make each call through `attempt`, so that the summary has the true status whatever happens.
    """

    def __init__(
        self,
        folder: RunFolder,
        state: TrainState,
        member: int,
        saved: dict[str, Any] | None,
        callback: Callback | None,
    ) -> None:
        self.folder, self.state, self.member, self.saved = folder, state, member, saved
        self.config: Config = state.members.configs[member]
        self.callback, self.intrinsic = callback, state.reward.own[member].get(INTRINSIC)
        self.steps = self.before = saved["learner"]["steps"] if saved else 0
        self.saved_at: int | None = None
        self.played_on = False  # past the run's end, for its score
        self.eval_return: float | None = None
        self.earlier_seconds, self.started = 0.0, time.monotonic()
        self.status = "failed"  # until it is known to be anything else
        self.raised: BaseException | None = None  # by the callback, and held until the run is saved
        self.error: BaseException | None = None  # that ended it
        self.files, self.agents = ExitStack(), WeakSet[Agent]()
        self.on_failure: Callable[[Exception], None] | None = None
        self.is_open = False
        self.queue, self.curves = Queue(self.config.copies), deque[list[float]](maxlen=100)
        self.wandb_sink: Callable[..., WandbSink | Share] = WandbSink  # a population may share one

    def attempt(self, action: Callable[..., None], *arguments: Any) -> None:
        """Whatever it raises ends the run, and is kept in `error`, with its explanation."""
        self.state.members.enter(self.member)
        try:
            action(*arguments)
        except (Exception, SystemExit, Interrupted) as error:
            self.error = error
            if isinstance(error, KeyboardInterrupt):
                self.status = "interrupted"
            elif self.is_open and error is not self.raised:
                self.error = RunError(self._explain(error))
                self.error.__cause__ = error
            self.close()
            if self.on_failure and isinstance(self.error, RunError | UsageError):
                self.on_failure(self.error)

    def open(self) -> None:
        saved, self.saved, self.started = self.saved, None, time.monotonic()
        if saved:
            self._restore(saved)
        self.averages = Averages(saved and saved["averages"])
        try:
            self._open(saved, self.files)
        except OSError as error:
            raise RunError(f"cannot write to {self.folder.path} ({error}).") from error
        self.is_open = True
        self._begin()

    def close(self) -> None:
        with self.files:
            if self.is_open:
                self.is_open = False
                with suppress(OSError, RunError):  # nothing may hide the first error
                    self._summarize(self.status)
                self.wandb.close(self.status)
        for agent in self.agents if self.state.members.apart else ():
            agent._detach()

    def _open(self, saved: dict[str, Any] | None, files: ExitStack) -> None:
        folder, config = self.folder, self.config
        earlier = folder.read_summary() or (saved["origin"] if saved else {})
        self.origin = origin(config, earlier, self.steps)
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
            if step > self.steps:
                path.unlink()
        if self.saved_at is None:
            self.state.members.reseed(self.member)
            self.state.start(self.member)
            self._snapshot_reward()
        traced = any(program.prepared for program in self.state.members.programs.values())
        self.traced = own_code.parts(self.state, self.member) if traced else []
        self.frozen = own_code.state(self.traced)
        self.logged = self.steps, time.monotonic()

    @property
    def going(self) -> bool:
        return self.steps < self.config.total_steps and self.raised is None

    @property
    def unscored(self) -> bool:
        """Whether it has finished with only short episodes, so that others must be played out."""
        sound = self.raised is None or isinstance(self.raised, Stopped)
        whole = sound and self.steps >= self.config.total_steps
        return bool(whole and self.logs.count and self.logs.final_return is None)

    def add(self, ended: Ended, metrics: dict[str, float], rewards: Any) -> None:
        """The member's part of an iteration's outcome, and whatever then falls due."""
        if (failure := self.state.members.failures.pop(self.member, None)) is not None:
            raise failure
        config, self.before, self.steps = self.config, self.steps, self.state.members.steps
        if ended.rows:
            self.logs.add_episodes(ended.rows)
            self._score(self.queue.passed(ended.scored, ended.oldest))
        # 1/√n is not finite, until the term has observed these steps.
        if rewards and np.isfinite(rewards[0][self.member]).all():
            self.averages.add_rewards(*(each[self.member] for each in rewards))
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(f"{name} is {value}. {DIVERGED}")
        self.averages.add(metrics)
        evaluating = self._evaluation_due()
        if evaluating or self._due(config.log_every):
            self._log(evaluating)
        if self._due(-(-config.total_steps // _REWARD_SNAPSHOTS)):
            self._snapshot_reward()
        if self._due(config.checkpoint_every):
            self.save()
        pause = max(_SUMMARY_SECONDS, self.state.members.count / _SUMMARIES_A_SECOND)
        if time.monotonic() - self.summarized > pause:
            self._summarize("running")

    def _score(self, scored: list[Any]) -> None:
        if self.config.lifetime.episodes:
            self.curves.extend(outcome.pop(CURVE) for *_, outcome in scored)
        self.logs.score(scored)

    def conclude(self, signal_number: int | None) -> None:
        """Save, and then finish, or raise whatever stopped the run."""
        self.save()
        if self.unscored and self.state.members.apart:  # its row has meant nothing since then
            self.state.members.active = [self.member]
            self.state.restore(self.member, checkpoint.load(self.folder))
        if signal_number:
            raise Interrupted(
                f"{signal.Signals(signal_number).name} stopped the run at step {self.steps:,}, "
                f"which is saved. Go on with: lirpg resume {shlex.quote(str(self.folder.path))}",
                signal_number,
            )
        self._reraise()
        if whole := self.steps >= self.config.total_steps:
            self._finish()
            self._reraise()
        curve.draw(self.folder, self.config, self.logs.count)
        self.status = "finished" if whole else "stopped"
        self.close()

    def _reraise(self) -> None:
        if self.raised is not None and not isinstance(self.raised, Stopped):
            raise self.raised

    def _due(self, every: int) -> bool:
        """Whether the last iteration passed a multiple of `every`."""
        return every > 0 and self.steps // every > self.before // every

    def _evaluation_due(self) -> bool:
        """A batched simulator would have to drop its episodes, so it waits for the run's end."""
        return not self.config.env.vector_factory and self._due(self.config.eval_every)

    def _log(self, evaluating: bool) -> None:
        state, logs, now = self.state, self.logs, time.monotonic()
        row: dict[str, float] = {"step": self.steps, "episodes": logs.count}
        if logs.final_return is not None:
            row |= {"final_return": logs.final_return, "episode_length": fmean(logs.lengths)}
        row |= means(logs.outcomes) | state.meta.metrics(self.member)
        row |= self.averages.take(bounded=self.config.intrinsic.kind == "lirpg")
        if self.steps > self.logged[0]:
            row["time/steps_per_second"] = (self.steps - self.logged[0]) / (now - self.logged[1])
        self.agents.add(agent := Agent(state, self.member, self.folder))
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
        self.logged = self.steps, time.monotonic()

    def _leave_a_stale_trace(self) -> None:
        """A callback may set an attribute of the user's network, as a schedule does."""
        if self.traced and (name := own_code.changed(self.frozen, self.traced)):
            notify(f"running eagerly from step {self.steps:,}, which is slower: {name} changes")
            self.traced, self.state.members.compiled = [], False
            for program in self.state.members.programs.values():
                program.release()

    def _finish(self) -> None:
        """This comes after the last checkpoint, so an extended run's logs bear no trace of it."""
        config = self.config
        if late := self.unscored:
            self._score_late()
        if config.env.vector_factory:
            self.state.collector.close()  # which frees the simulator for evaluation
        evaluating = config.eval_every > 0 and not self._evaluation_due()
        if late or evaluating or not (self._evaluation_due() or self._due(config.log_every)):
            self._log(evaluating)
        self._snapshot_reward()
        for breach in broken_limits(self.folder, config):
            notify(f"in the last fifth of the run, {breach}. Train for longer, or ease the limit")
        if reason := self.state.meta.unmoved(self.member):
            notify(reason)

    def _score_late(self) -> None:
        """With no learning."""
        state, config = self.state, self.config
        if config.lifetime.episodes:
            with suppress(RunError):  # a life that never ends leaves the run with no score
                self._score([life.scored() for life in new_lives.score(state, 100)])
            return
        self.played_on, steps = True, max(config.total_steps // config.env.num_envs, 1000)
        for _ in range(0, steps, length := state.learner.rollout_steps):
            episodes = state.collector.collect(state.learner, length).episodes
            ended = Ended.by_member(episodes)[self.member]
            if scored := self.queue.passed(ended.scored, ended.oldest):
                return self._score(scored)

    def _snapshot_reward(self) -> None:
        if self.intrinsic:
            checkpoint.save_reward(self.folder, self.steps, self.intrinsic.snapshot())

    def save(self) -> None:
        if self.saved_at == self.steps:
            return
        state, member = self.state, self.member
        for name, model in state.models.items():
            if not model.params(member).isfinite().all():
                raise RunError(f"a weight of the {name} network is NaN or infinite. {DIVERGED}")
        saved = {
            "spaces": state.spaces.state_dict(),
            **state.checkpoint(member),
            "logs": self.logs.state_dict(),
            "scores": {"waiting": self.queue.waiting, "curves": self.curves},
            "averages": self.averages.state_dict(),
            "global_streams": seeding.global_state(),
            "compiled": self.state.members.compiled,
            "eval_return": self.eval_return,
            "wall_seconds": self._seconds(),
            "origin": self.origin,
        }
        checkpoint.save(self.folder, saved)
        self.saved_at = self.steps

    def _restore(self, saved: dict[str, Any]) -> None:
        with checkpoint.fitting(self.folder):
            self.state.restore(self.member, saved)
        seeding.set_global_state(saved["global_streams"])
        self.queue.waiting, self.curves = saved["scores"]["waiting"], saved["scores"]["curves"]
        self.eval_return, self.earlier_seconds = saved["eval_return"], saved["wall_seconds"]
        self.saved_at = self.steps
        copies = self.config.copies * self.state.members.team
        self.before = self.steps - self.state.learner.rollout_steps * copies

    def _seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.started

    def _summarize(self, status: str) -> None:
        summary = {
            "status": status,
            "steps": self.steps,
            "total_steps": self.config.total_steps,
            "episodes": self.logs.count,
            "final_return": self.logs.final_return,
            "scored_as_ended": self.queue.as_ended and not self.played_on,
            "eval_return": self.eval_return,
            "wall_seconds": round(self._seconds(), 2),
            "compiled": self.state.members.compiled,
        }
        results: dict[str, Any] = means(self.logs.outcomes)
        if weights := self.state.reward.learned_weights(self.member):
            results["weights"] = weights
        results |= {f"meta/{k}": v for k, v in self.state.meta.settings(self.member).items()}
        if self.config.lifetime.episodes:
            results[CURVE] = np.mean(self.curves, 0).round(4).tolist() if self.curves else []
        self.folder.write_summary(summary | results | self.origin)
        self.summarized = time.monotonic()

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, RunError | UsageError):
            cause = str(error).replace(
                DIVERGED, self.state.collector.accounts.divergence(self.member)
            )
        elif isinstance(error, OSError) and error.errno and self._is_ours(error.filename):
            cause = f"cannot write to {self.folder.path} ({error.strerror})."
        else:
            cause = f"{describe(error)}. Set LIRPG_TRACEBACK=1 to see where."
        kept = "There is no checkpoint yet."
        if self.saved_at is not None:
            kept = f"The checkpoint of step {self.saved_at:,} is kept, for `lirpg resume`."
        return f"after step {self.steps:,}, {cause} {kept}"

    def _is_ours(self, file: Any) -> bool:
        """A user's network may fail to open a file of its own. A failed write names none."""
        return file is None or Path(str(file)).is_relative_to(self.folder.path)
