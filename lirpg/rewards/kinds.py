"""The table from a term's `kind` to what builds it."""

from collections.abc import Callable

from lirpg.rewards.bonuses import RND, Constant, Count
from lirpg.rewards.learned import Learned
from lirpg.rewards.redistribute import Redistribute
from lirpg.rewards.signals import Extrinsic, Info
from lirpg.rewards.source import custom
from lirpg.rewards.term import Context, Term

KINDS: dict[str, Callable[[Context], Term]] = {
    "extrinsic": Extrinsic,
    "info": Info,
    "lirpg": Learned,
    "constant": Constant,
    "count": Count,
    "rnd": RND,
    "redistribute": Redistribute,
    "custom": custom,
}
