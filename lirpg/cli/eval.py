"""Play episodes with a saved agent, without exploration noise, or new lives with its reward."""

import argparse
import statistics

import lirpg
from lirpg.cli.arguments import count
from lirpg.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the run folder")
    parser.add_argument("--episodes", type=count, metavar="N", help="default: 10")
    text = "for a run over lifetimes, how many new lives (default: 500)"
    parser.add_argument("--lifetimes", type=count, metavar="N", help=text)
    parser.add_argument("--video", metavar="FILE", help="record the first one, as .mp4 or .gif")


def run(args: argparse.Namespace) -> None:
    from lirpg.runs.logs import means

    agent = lirpg.load(args.folder)
    of_lives = bool(agent.config.lifetime.episodes)
    if of_lives and args.episodes:
        raise UsageError("this run is over lifetimes, so it is scored on lives. Use --lifetimes=N.")
    if args.lifetimes and not of_lives:
        raise UsageError("--lifetimes needs a run that has lifetime.episodes. Use --episodes=N.")
    number, digits = (args.lifetimes or 500, 4) if of_lives else (args.episodes or 10, 2)
    episodes = agent.outcomes(number, video=args.video)
    returns, rest = [episode["return"] for episode in episodes], means(episodes)
    print(
        f"mean return {rest.pop('return'):.{digits}f}, "
        f"standard deviation {statistics.pstdev(returns):.{digits}f}, "
        f"mean length {rest.pop('episode_length'):.1f}, "
        f"over {len(returns)} {'lives' if of_lives else 'episodes'}"
    )
    for name, value in rest.items():
        print(f"{name} {value:.4g}")
