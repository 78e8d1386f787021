"""The table from a term's `kind` to what builds it."""

from collections.abc import Callable

from lirpg.config.rewards import LifeTermSettings
from lirpg.rewards.bonuses import Constant, Count, rnd
from lirpg.rewards.e3b import E3B
from lirpg.rewards.learned import Learned
from lirpg.rewards.per_life import LifeCount, LifeRedistribute, LifeRND
from lirpg.rewards.re3 import RE3
from lirpg.rewards.recurrent import Recurrent
from lirpg.rewards.redistribute import Redistribute
from lirpg.rewards.signals import Signal
from lirpg.rewards.source import custom
from lirpg.rewards.term import Context, Term

Builder = Callable[[Context], Term]


def _either(usual: Builder, in_a_life: Builder) -> Builder:
    def build(context: Context) -> Term:
        return (in_a_life if isinstance(context.settings, LifeTermSettings) else usual)(context)

    return build


KINDS: dict[str, Builder] = {
    "extrinsic": Signal,
    "info": Signal,
    "lirpg": _either(Learned, Recurrent),
    "constant": Constant,
    "count": _either(Count, LifeCount),
    "rnd": _either(rnd, LifeRND),
    "re3": RE3,
    "e3b": E3B,
    "redistribute": _either(Redistribute, LifeRedistribute),
    "custom": custom,
}
