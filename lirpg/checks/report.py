"""What `lirpg check` found, and the comparison of compiled programs with eager ones."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from lirpg.checks.gradient_flow import GradientReport, table
from lirpg.compilation import CannotCompile, Example
from lirpg.config import Config
from lirpg.trees import leaves

META_LIMIT, COMPILED_LIMIT = 1e-5, 1e-3


@dataclass
class Report:
    flow: GradientReport
    comparisons: list[tuple[str, float, float]] = field(default_factory=list)  # name, error, limit
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """A zero gradient is named but allowed: a coefficient of 0 or a sparse reward gives one."""
        broken = {"no gradient", "gradient is not finite"} & set(self.flow.problems.values())
        return not broken and all(error <= limit for _, error, limit in self.comparisons)

    def add_meta(self, error: float) -> None:
        self.comparisons.append(("meta-gradient, against finite differences", error, META_LIMIT))
        if error == float("inf"):
            self.notes.append("The meta-gradient is zero, so the reward would not learn.")

    def __str__(self) -> str:
        rows = [
            (name, f"{error:.1e}", f"{limit:.0e}", "ok" if error <= limit else "WRONG")
            for name, error, limit in self.comparisons
        ]
        parts = [str(self.flow), table([("comparison", "error", "limit", ""), *rows]) * bool(rows)]
        verdict = "The gradients are right." if self.ok else "A gradient is wrong or missing."
        return "\n\n".join(filter(None, [*parts, "\n".join([*self.notes, verdict])]))


def compare_compiled(config: Config, report: Report, examples: Callable[[], list[Example]]) -> None:
    if config.compile is False:
        report.notes.append("compile=false, so no compiled update was compared.")
        return
    try:
        for program, arguments in examples():
            eager = leaves(program(*arguments))
            program.prepare([program.trace(arguments, 0)], compiled=True)
            error = _difference(leaves(arguments), eager, leaves(program(*arguments)))
            report.comparisons.append(
                (f"compiled {program.name}, against eager", error, COMPILED_LIMIT)
            )
    except CannotCompile as reason:
        report.notes.append(f"Training would run eagerly: {reason}.")


def _difference(inputs: list[Tensor], eager: list[Tensor], compiled: list[Tensor]) -> float:
    """The largest relative error among the results. Single numbers are only logged, so left out.

    New weights are judged by how far they moved, or any step at all would pass.
    """
    errors = []
    for want, got in zip(eager, compiled, strict=True):
        if want.ndim > 1:
            want, got = want.detach().double(), got.double()
            olds = [x for x in inputs if x.shape == want.shape and x.is_floating_point()]
            size = min([want.norm(), *((want - old).norm() for old in olds)])
            # float32 cannot hold a change that is smaller than this.
            errors.append((want - got).norm() / (size + 1e-4 * want.norm() + 1e-30))
    return float(torch.stack(errors).max())
