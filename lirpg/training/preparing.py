"""From configs and checkpoints to a state that is known to run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lirpg import seeding
from lirpg.agent.borrowing import lent_terms
from lirpg.agent.starting import start_from
from lirpg.compilation import Example
from lirpg.config import Config
from lirpg.engine.building import build, team_size, tell_what_is_idle
from lirpg.engine.iteration import TrainState
from lirpg.engine.sizes import check_limits, check_sizes
from lirpg.envs import simulators
from lirpg.envs.factory import probe, trial
from lirpg.envs.simulators.trial import rehearse_steps
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, said_once
from lirpg.members import Members
from lirpg.metagrad.search import Search
from lirpg.training import own_code

Saved = dict[str, Any] | None


class Rehearsed(NamedTuple):
    examples: list[Example]
    obstacle: str | None  # to tracing them


def prepare(configs: Sequence[Config], saved: Mapping[int, Saved]) -> tuple[TrainState, Rehearsed]:
    """`saved` has a key for each member that will train."""
    members, first = Members(configs, saved), min(saved)
    with said_once():
        members.enter(first)
        spare = state_for(configs[first], saved[first])
        spaces, rehearsed = spare.spaces, rehearsal(spare, bool(saved[first]))
        if isinstance(spare.meta, Search):
            members = Members([spare.config] * team_size(spare.config), as_one=True)
            saved = dict.fromkeys(members.active, saved[first])
        del spare  # so that two states never take memory at once
        for member in members.active[1:] if members.apart else ():
            members.reseed(member)
            probe(configs[member])  # which may draw from the global generators
        places = [member if member in saved else first for member in range(members.count)]
        return _built(members, spaces, [saved[place] for place in places]), rehearsed


def rehearsal(spare: TrainState, resuming: bool = False) -> Rehearsed:
    """A trial update, which leaves the state meaningless."""
    tell_what_is_idle(spare)
    return Rehearsed(*own_code.rehearsed(spare, resuming))


def state_for(config: Config, saved: Saved = None) -> TrainState:
    """Of one member, whose policy has taken a trial step."""

    def built(spaces: Spaces) -> TrainState:
        spaces = _stored_spaces(config, saved, spaces) if saved else spaces
        check_sizes(config, spaces, bool(saved), team_size(config))
        with seeding.globals_kept():
            return _built(Members([config]), spaces, [saved])

    seeding.seed_globals(config.seed)
    if config.env.vector_factory:
        check_limits(config)  # before so many copies are made
        made = simulators.simulator(config)
        state = built(made.spaces)
        rehearse_steps(made, state.reward.readers, state.learner.act)
        return state
    with trial(config) as copy:
        state = built(copy.spaces)
        copy.step(state.learner.act)
    return state


def _built(members: Members, spaces: Spaces, saved: Sequence[Saved]) -> TrainState:
    state = build(members, spaces, list(map(lent_terms, members.configs, saved)))
    for member in members.active:
        if (run := members.config.init_from) and not saved[member]:
            start_from(state, member, run)
    return state


def _stored_spaces(config: Config, saved: dict[str, Any], now: Spaces) -> Spaces:
    """The checkpoint's spaces say which network the run has."""
    before = Spaces.from_state_dict(saved["spaces"])
    for name in ("observation_space", "action_space"):
        if getattr(before, name) != getattr(now, name):
            raise UsageError(
                f"the run began with the {name} {getattr(before, name)}, and {config.env.id} "
                f"now has {getattr(now, name)}. Undo the change, or start a new run."
            )
    return Spaces(
        now.observation_space, now.action_space, now.rescale, before.channels, before.keys
    )
