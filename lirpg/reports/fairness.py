"""Warnings about differences between runs that make their scores hard to compare."""

from collections.abc import Iterator, Sequence

from lirpg.reports.grouping import Group, differing_keys

# Scores are sums of the reward that comes out of the environment and its wrappers.
_SHAPE_THE_SCORE = (
    "env.wrappers",
    "env.reward_from",
    "env.factory",
    "env.vector_factory",
    "env.kwargs.",
    "env.id",
    "lifetime.episodes",
)
_SAME_LENGTH = 1.05  # a monitor file counts only the steps of whole episodes


def different_rewards(task: str, groups: Sequence[Group]) -> Iterator[str]:
    if keys := [key for key in differing_keys(groups) if key.startswith(_SHAPE_THE_SCORE)]:
        yield (
            f"Different rewards: the methods on {task} differ in {', '.join(keys)}, so their "
            "returns may be sums of different rewards. Compare a metric that they share with "
            "--metric, or keep them apart with --task-key."
        )


def different_lengths(task: str, groups: Sequence[Group]) -> Iterator[str]:
    runs = [run for group in groups for run in group.runs if run.status == "finished"]
    lengths = [run.planned_steps for run in runs]
    if max(lengths) > _SAME_LENGTH * min(lengths):
        yield (
            f"Different lengths: the runs on {task} have from {min(lengths):,} to "
            f"{max(lengths):,} steps (total_steps), and each is scored at its own end."
        )
