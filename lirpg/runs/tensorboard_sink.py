"""metrics.jsonl again, as a TensorBoard event file."""

import json
import time

from lirpg.runs.folder import RunFolder


class TensorBoardSink:
    """Each leg writes the file anew from metrics.jsonl, so a resume repeats no row."""

    def __init__(self, folder: RunFolder, seconds_so_far: float) -> None:
        # The higher-level writers open the file by name each time, and would not follow a move.
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        self.event, self.began = Event, time.time() - seconds_so_far
        self.writer = RecordWriter(folder.events.open("wb"))
        header = Event(wall_time=self.began, file_version="brain.Event:2")
        self.writer.write(header.SerializeToString())
        for line in folder.metrics.read_bytes().splitlines():
            self.log(json.loads(line))

    def log(self, metrics: dict[str, float]) -> None:
        event = self.event(
            wall_time=self.began + metrics["time/wall_seconds"], step=int(metrics["step"])
        )
        for name, value in metrics.items():
            if name != "step":
                event.summary.value.add(tag=name, simple_value=value)
        self.writer.write(event.SerializeToString())
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
