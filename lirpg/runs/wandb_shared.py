"""One wandb run for a whole population, for when the process has been given only one."""

import os
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from lirpg.config import Config
from lirpg.runs.wandb_sink import ENDED_WELL, WandbSink

Address = dict[str, Any] | None


def must_share(addresses: Iterable[Address]) -> bool:
    """wandb opens an id once, and under an agent it ignores any id of ours."""
    given = os.environ.get("WANDB_RUN_ID") or os.environ.get("WANDB_SWEEP_ID")
    return bool(given) or any(address and address.get("shared") for address in addresses)


class SharedRun:
    """Each metric is the members' mean, which a sweep can steer by. `FOLDER/metric` is one's own.

    A member that has finished keeps its last row in the mean, and one that has failed leaves it.
    """

    def __init__(self) -> None:
        self.sink: WandbSink | None = None
        self.rows: dict[Share, dict[str, float]] = {}  # the latest of each member
        self.going: set[Share] = set()
        self.fresh: set[Share] = set()  # those with news since the last row was sent
        self.status = "finished"  # unless a member ends in another way

    def join(self, config: Config, folder: Path, address: Address) -> "Share":
        if self.sink is None:
            plain = address and {key: address[key] for key in address.keys() - {"shared"}}
            self.sink = WandbSink(config, folder, plain)
        share = Share(self, folder.name, self.sink.address and self.sink.address | {"shared": True})
        self.going.add(share)
        return share

    def send(self) -> None:
        """Once every member that is still going has logged."""
        if not (self.sink and self.rows and self.fresh and self.fresh >= self.going):
            return
        rows = self.rows.values()
        names = dict.fromkeys(name for row in rows for name in row)
        sent = {name: fmean([row[name] for row in rows if name in row]) for name in names}
        for share in self.fresh & self.rows.keys():
            sent |= {f"{share.name}/{name}": value for name, value in self.rows[share].items()}
        self.sink.log(sent | {"step": max(row["step"] for row in rows)})
        self.fresh.clear()

    def close(self) -> None:
        if self.sink:
            self.sink.close(self.status)


class Share:
    """What a member has in place of a `WandbSink`."""

    def __init__(self, run: SharedRun, name: str, address: Address) -> None:
        self.run, self.name, self.address = run, name, address

    def log(self, metrics: dict[str, float]) -> None:
        self.run.rows[self] = metrics
        self.run.fresh.add(self)
        self.run.send()

    def close(self, status: str) -> None:
        run = self.run
        run.going.remove(self)
        if status not in ENDED_WELL:
            run.status = status
        if status == "failed" and self in run.rows:
            del run.rows[self]
            run.fresh.add(self)
        run.send()
