"""Whether a state's programs are batched over its members, and whether they are compiled."""

import pickle
from contextlib import suppress
from typing import Any

from torch import Tensor

from lirpg.compilation import CannotCompile, Example, NoCompiler, Program, cache
from lirpg.config import Config
from lirpg.engine.iteration import TrainState
from lirpg.errors import UsageError, notify
from lirpg.plain import pack
from lirpg.training import own_code

# Compiling takes about as long as this many gradient steps, or this many actions, save.
_REPAYING_UPDATES, _REPAYING_ACTIONS = 10_000, 300_000
_REPAYING_LIFETIME_STEPS = 4_000_000
# Batched and eager, a step of a whole population costs about as much as this many members' steps
# do in compiled code. Compiling takes about as long as _REPAYING_TOGETHER such steps.
_FIXED_COST, _REPAYING_TOGETHER = 8, 400_000
_REPAYING_A_TRACE = 1000  # gradient steps, of all the agents of a search

Traces = dict[Program, list[Any]]


def worth_compiling(config: Config, members: int = 1, team: int = 1) -> bool:
    """It does not look at the cache, so that a run's numbers never depend on the runs before."""
    if config.compile != "auto":
        return config.compile
    if config.device != "cpu":
        return False
    if config.lifetime.episodes:
        return config.total_steps >= _REPAYING_LIFETIME_STEPS
    steps = config.total_steps // team
    actions, updates = (
        steps / config.env.num_envs,
        config.learner.updates(steps, config.env.num_envs),
    )
    updates *= 3 if config.learns_by_meta_gradient and config.meta.by_gradient else 1
    if members > 1:  # whose eager code already shares its overhead, so compiling saves less
        return (updates + actions / 10) * (_FIXED_COST + members) >= _REPAYING_TOGETHER
    return updates / _REPAYING_UPDATES + actions / _REPAYING_ACTIONS >= 1


def speed_up(
    state: TrainState, rehearsed: list[Example], obstacle: str | None, before: bool | None
) -> bool:
    """Give the programs their fastest forms, and return whether those are compiled.

    It compiles all or none, so that one flag in the summary says which arithmetic a run used. The
    two round differently, so a run that was compiled `before`, or was not, stays so.
    """
    config, together = state.config, state.members.count > 1
    wanted = (
        worth_compiling(config, state.members.count, state.members.team)
        if before is None
        else before
    )
    if together and config.compile is False and own_code.parts(state, 0):
        obstacle = obstacle or "with compile=false, your own code is never traced"
    if together and not state.members.apart:
        together = config.learner.updates(config.total_steps, config.copies) >= _REPAYING_A_TRACE
    if not (wanted or together):
        return False
    if obstacle:
        notify(
            f"running {'member by member' if together else 'eagerly'}, which is slower: {obstacle}"
        )
        return False
    examples = _examples(state, rehearsed)
    traces, whole = _traced(state, examples, wanted)
    if wanted and whole and _compile(traces, insist=before is None and config.compile is True):
        return True
    for program, found in traces.items():
        program.release()
        try:
            if len(found) < state.members.count:
                program.prepare(found, compiled=False)
        except CannotCompile as reason:
            notify(f"running member by member, which is slower: {reason}")
    return False


def _examples(state: TrainState, rehearsed: list[Example]) -> list[Example]:
    """For the state's own programs, with its environments' in place of the policy."""
    acting, programs = state.collector.envs.examples(state.learner), state.members.programs
    own = [(programs[program.name], arguments) for program, arguments in rehearsed]
    unused = getattr(state.learner, "policy", None) if acting else None
    return acting + [(x, arguments) for x, arguments in own if not (x.optional or x is unused)]


def _traced(state: TrainState, examples: list[Example], compiled: bool) -> tuple[Traces, bool]:
    """For each program, one trace for all members or one for each. And whether none failed."""
    members, traces = state.members, Traces()
    everyone, seeds = range(members.count), [own.seed for own in members.configs]
    # A user's code can also keep a constant where `_constants` does not look, as in a closure.
    twins = [i for i in everyone if seeds[i] != seeds[0]][:1] * own_code.involved(state)
    unlike = _unlike(state)
    for program, arguments in examples:
        try:
            found, apart = [program.trace(arguments, 0)], unlike
            for twin in () if apart else twins:
                if cache.digest(*program.trace(arguments, twin)) != cache.digest(*found[0]):
                    apart = f"{program.name} holds constants that differ by member"
            if apart:
                notify(f"running member by member, which is slower: {apart}")
                found += [program.trace(arguments, i) for i in everyone[1:] if compiled]
            if compiled or not apart:
                traces[program] = found
        except CannotCompile as reason:
            how = "member by member" if members.count > 1 else "eagerly"
            notify(f"running {how}, which is slower: {reason}")
            if members.count == 1:
                return {}, False
    return traces, len(traces) == len(examples)


def _compile(traces: Traces, insist: bool) -> bool:
    try:
        for program, found in traces.items():
            program.prepare(found, compiled=True)
    except CannotCompile as reason:
        if insist and isinstance(reason, NoCompiler):
            raise UsageError(f"compile=true, but {reason}. Or set compile=false.") from None
        notify(f"running eagerly, which is slower: {reason}")
        return False
    return True


def _unlike(state: TrainState) -> str | None:
    """Why one member's trace cannot serve the others, if that is so."""
    if state.members.count == 1 or not own_code.parts(state, 0):
        return None
    first = _constants(state, 0)
    for member in range(1, state.members.count):
        theirs = _constants(state, member)
        if names := [name for name in first if first[name] != theirs.get(name)]:
            return f"{names[0]} is not trained, and differs between members"
    return None


def _constants(state: TrainState, member: int) -> dict[str, bytes]:
    """What a trace would freeze in: buffers, frozen weights and plain attributes."""
    found = {}
    for owner, whole in own_code.modules(state, member).items():
        for path, module in whole.named_modules(prefix=owner):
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
