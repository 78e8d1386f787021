"""Write a run's policy as a file that runs without lirpg: ONNX, or torch.export."""

import argparse
from pathlib import Path

import lirpg


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the run folder")
    text = "the file to write, which ends in .onnx or .pt2"
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help=text)


def run(args: argparse.Namespace) -> None:
    from lirpg.agent.export import check_path, export, inputs, outputs

    check_path(path := args.out.expanduser())
    agent = lirpg.load(args.folder)
    export(agent, path)
    for name, space in (inputs(agent) | outputs(agent)).items():
        print(f"{name}: {space.dtype} [{', '.join(['batch', *map(str, space.shape or ())])}]")
    print(f"wrote {path}")
