"""The programs that the members of a population share."""

from lirpg.compilation import CannotCompile, Example, NoCompiler, cache
from lirpg.compilation.batching import Batched
from lirpg.config import Config
from lirpg.errors import UsageError, notify
from lirpg.trainers.base import Trainer
from lirpg.trainers.building import rehearse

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
    first, *others = members
    if not getattr(first, "batchable", True) or first.reward.obstacle:
        return {}, compiled and all(each.compile(rehearse(each), insist=False) for each in members)
    batched, second = {}, None
    for program, arguments in _examples(first):
        try:
            program.trace(arguments)
            # A buffer or a frozen weight is a constant of the graph, and may differ by seed.
            if others and program.traced[0].graph.find_nodes(op="get_attr"):
                second = second or {p.name: (p, a) for p, a in _examples(others[-1])}
                twin, its = second[program.name]
                twin.trace(its)
                if cache.digest(*twin.traced) != cache.digest(*program.traced):
                    raise CannotCompile(f"{program.name} holds constants that differ by member")
            batched[program.name] = Batched(program, width)
        except CannotCompile as reason:
            notify(f"running this member by member, which is slower: {reason}")
    return batched, compiled and _compile(batched, members)


def _examples(trainer: Trainer) -> list[Example]:
    return trainer.with_acting(rehearse(trainer))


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
