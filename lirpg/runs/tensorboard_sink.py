"""metrics.jsonl again, as TensorBoard event files."""

import json
import time
from typing import Any

from lirpg.runs.folder import RunFolder

_STEM = "events.out.tfevents.lirpg"


class TensorBoardSink:
    """TensorBoard reads each file once, in the order of their names, so each leg adds a file.

    `logged_before` is whether the leg before this one wrote a file too.
    """

    def __init__(self, folder: RunFolder, seconds_so_far: float, logged_before: bool) -> None:
        # The higher-level writers open the file by name each time, and would not follow a move.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        earlier = [path.suffix[1:] for path in folder.path.glob(f"{_STEM}*")]
        number = 1 + max((int(suffix) for suffix in earlier if suffix.isdecimal()), default=0)
        self.event, self.began = Event, time.time() - seconds_so_far
        self.writer = RecordWriter((folder.path / f"{_STEM}.{number:06}").open("xb"))
        self._write(Event(wall_time=self.began, file_version="brain.Event:2"))
        rows = [json.loads(line) for line in folder.metrics.read_bytes().splitlines()]
        first = int(rows[-1]["step"]) + 1 if rows and earlier and logged_before else 0
        # What `purge_step` writes, to drop the rows past the checkpoint. It comes twice, because
        # TensorBoard takes the first one that it sees in a folder for the start of the run.
        restart = SessionLog(status=SessionLog.START)
        for _ in range(2 if earlier else 0):
            self._write(Event(wall_time=time.time(), step=first, session_log=restart))
        for row in rows:
            if row["step"] >= first:
                self.log(row)

    def _write(self, event: Any) -> None:
        self.writer.write(event.SerializeToString())
        self.writer.flush()

    def log(self, metrics: dict[str, float]) -> None:
        event = self.event(
            wall_time=self.began + metrics["time/wall_seconds"], step=int(metrics["step"])
        )
        for name, value in metrics.items():
            if name != "step":
                event.summary.value.add(tag=name, simple_value=value)
        self._write(event)

    def close(self) -> None:
        self.writer.close()
