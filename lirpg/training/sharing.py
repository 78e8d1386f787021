"""The programs that the members of a population share."""

import pickle
from contextlib import suppress
from typing import Any

from torch import Tensor

from lirpg.compilation import CannotCompile, Example, NoCompiler, cache, recording
from lirpg.compilation.batching import Batched
from lirpg.config import Config
from lirpg.errors import UsageError, notify
from lirpg.plain import pack
from lirpg.runs.identity import references
from lirpg.trainers.base import Trainer
from lirpg.trainers.building import blank_rollout, rehearse
from lirpg.training import own_code

# Batched and eager, a step of the whole population costs about as much as this many members' steps
# do in compiled code. Compiling takes about as long as _REPAYING such steps.
_FIXED_COST, _REPAYING = 8, 400_000


def worth_compiling_together(config: Config, width: int) -> bool:
    """Eager code already shares its overhead among the members, so compiling saves less."""
    if config.compile != "auto":
        return config.compile
    envs = config.env.num_envs
    updates = config.learner.updates(config.total_steps, envs)
    calls = updates * (3 if config.learns_by_meta_gradient else 1) + config.total_steps / envs / 10
    return config.device == "cpu" and calls * (_FIXED_COST + width) >= _REPAYING


def batch(members: list[Trainer], width: int, compiled: bool) -> tuple[dict[str, Batched], bool]:
    """The programs that can be batched, by name, and whether they were compiled.

    The others run member by member.
    """
    first, reason = members[0], _apart(members)
    if reason or not getattr(first, "batchable", True):
        if reason:
            notify(f"running member by member, which is slower: {reason}")
        traceable = compiled and not any(each.reward.obstacle for each in members)
        return {}, traceable and all(each.compile(rehearse(each), insist=False) for each in members)
    # A user's code can also keep a constant where `_constants` does not look, as in a closure.
    others = [each for each in members if each.config.seed != first.config.seed]
    twins = _examples(others[0]) if others and any(references(first.config)) else []
    batched = {}
    for program, arguments in _examples(first):
        try:
            program.trace(arguments)
            for twin, its in (example for example in twins if example[0].name == program.name):
                twin.trace(its)
                if cache.digest(*twin.traced) != cache.digest(*program.traced):
                    raise CannotCompile(f"{program.name} holds constants that differ by member")
            batched[program.name] = Batched(program, width, compiled)
        except CannotCompile as reason:
            notify(f"running member by member, which is slower: {reason}")
    return batched, compiled and _compile(batched, members)


def _apart(members: list[Trainer]) -> str | None:
    """Why no update can be shared, if that is so."""
    if obstacle := next(filter(None, (each.reward.obstacle for each in members)), None):
        return obstacle
    if members[0].config.compile is False and own_code.parts(members[0]):
        return "with compile=false, your own code is never traced"
    first = _constants(members[0]) if len(members) > 1 else {}
    for other in members[1:]:
        theirs = _constants(other)
        if names := [name for name in first if first[name] != theirs.get(name)]:
            return f"{names[0]} is not trained, and differs between members"
    return None


def _constants(trainer: Trainer) -> dict[str, bytes]:
    """What a trace would freeze in: buffers, frozen weights and plain attributes."""
    found = {}
    for owner, model in trainer.models.items():
        for path, module in model.module.named_modules(prefix=owner):
            frozen = {
                n: p for n, p in module.named_parameters(recurse=False) if not p.requires_grad
            }
            own = {name: value for name, value in vars(module).items() if not name.startswith("_")}
            for name, value in (own | frozen | dict(module.named_buffers(recurse=False))).items():
                with suppress(TypeError):  # which is raised for whatever is not plain data
                    found[f"{path}.{name}"] = pickle.dumps(_as_arrays(pack(value)))
    return found


def _as_arrays(value: Any) -> Any:
    """A tensor's pickle holds its address, and an array's does not."""
    if isinstance(value, dict | list | tuple):
        return list(map(_as_arrays, value.values() if isinstance(value, dict) else value))
    return value.double().numpy() if isinstance(value, Tensor) else value


def _examples(trainer: Trainer) -> list[Example]:
    """Also the scoring for the logs, which in a run alone would not repay its compiling."""
    examples = trainer.with_acting(rehearse(trainer))
    with recording() as scoring:
        if trainer.intrinsic and trainer.intrinsic.settings.kind == "lirpg":
            trainer.intrinsic_reward(trainer.reward.annotated(blank_rollout(trainer)))
    return examples + scoring


def _compile(batched: dict[str, Batched], members: list[Trainer]) -> bool:
    try:
        for each in batched.values():
            # Gathering the members' observations at every step would cost more than acting does.
            (each.program if each.program.takes_arrays else each).compile()
    except CannotCompile as reason:
        if isinstance(reason, NoCompiler) and members[0].config.compile is True:
            raise UsageError(f"compile=true, but {reason}. Or set compile=false.") from None
        notify(f"running eagerly, which is slower: {reason}")
        for each in batched.values():
            each.release()
        return False
    if acting := batched.pop("policy", None):
        for trainer in members:
            trainer.policy.share(acting.program)
    return True
