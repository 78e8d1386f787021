"""Play episodes with a saved agent, without exploration noise."""

import argparse
import statistics

import lirpg
from lirpg.cli.arguments import count


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the run folder")
    parser.add_argument("--episodes", type=count, default=10, metavar="N", help="default: 10")
    parser.add_argument("--video", metavar="FILE", help="record the first one, as .mp4 or .gif")


def run(args: argparse.Namespace) -> None:
    from lirpg.runs.logs import means

    episodes = lirpg.load(args.folder).outcomes(args.episodes, video=args.video)
    returns, rest = [episode["return"] for episode in episodes], means(episodes)
    print(
        f"mean return {rest.pop('return'):.2f}, "
        f"standard deviation {statistics.pstdev(returns):.2f}, "
        f"mean length {rest.pop('episode_length'):.1f}, over {len(returns)} episodes"
    )
    for name, value in rest.items():
        print(f"{name} {value:.4g}")
