"""The command line's arguments. It has no slow imports, so that `--help` is fast."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

STUDIES = ("wildfire", "navigation", "treasure", "pcp", "fairness")
WORLD_HELP = "a name from `hyprl list`, or module:function for your own env"


def create_parser() -> ArgumentParser:
    parser = ArgumentParser("hyprl", description="Train a team of agents from a HyperLTL formula.")
    parser.add_argument("--version", action="version", version=f"hyprl {version('hyprl')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, module: str | None = None) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(module=module or name)
        return subparser

    train = add_command("train", "Train a team, and write a run directory.")
    train.add_argument("world", metavar="WORLD", help=WORLD_HELP)
    _add_world_options(train)
    train.add_argument("--reward", help="progress (default), robustness, sparse, or a world's own")
    train.add_argument("--algo", choices=["ppo", "dqn", "cq"], help="default: ppo")
    train.add_argument(
        "--network",
        choices=["feedforward", "recurrent"],
        help="default: feedforward, unless the actors lack automaton state that they need",
    )
    _add_module_option(train, "your own RLModule, in place of the built-in networks")
    train.add_argument(
        "--recipe",
        type=_parse_assignment,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a learner setting, such as gamma=0.95; training prints them all",
    )
    train.add_argument("--shield", action="store_true", help="forbid collisions, in navigation")
    train.add_argument("--seed", type=_create_integer_parser(0), metavar="N", help="default: 0")
    train.add_argument(
        "--steps", type=_create_integer_parser(1), metavar="N", help="the budget of env steps"
    )
    train.add_argument(
        "--patience",
        type=_create_integer_parser(0),
        metavar="N",
        help="stop after at least this many env steps without improvement; 0 for never",
    )
    _add_episodes_option(train)
    train.add_argument("--out", type=Path, metavar="DIR", help="default: a new directory in runs/")
    train.add_argument("--resume", action="store_true", help="continue the run in --out")
    train.add_argument(
        "--checkpoint-every", type=float, default=5.0, metavar="SECONDS", help="default: 5"
    )
    _add_address_option(train)
    train.add_argument(
        "--runners",
        type=_create_integer_parser(0),
        default=0,
        metavar="N",
        help="remote env runners",
    )
    train.add_argument(
        "--learners",
        type=_create_integer_parser(0),
        default=0,
        metavar="N",
        help="remote learners, on GPUs if there are enough",
    )

    evaluate = add_command("evaluate", "Evaluate a run's team on fresh episodes.")
    _add_run_arguments(evaluate)
    _add_episodes_option(evaluate)
    evaluate.add_argument(
        "--seed", type=_create_integer_parser(0), metavar="N", help="default: the run's"
    )
    evaluate.add_argument(
        "--traces", type=Path, metavar="FILE", help="export the episodes (.jsonl or .csv)"
    )
    _add_json_option(evaluate)

    verify = add_command("verify", "Compute a run's exact probability of satisfying its formula.")
    _add_run_arguments(verify)
    verify.add_argument(
        "--against",
        action="append",
        default=[],
        metavar="AGENT",
        help="an agent that acts adversarially",
    )
    verify.add_argument(
        "--gif", type=Path, metavar="FILE", help="where to draw the most probable failing episode"
    )
    _add_limit_option(verify)
    _add_json_option(verify)

    explain = add_command("explain", "Show how a formula is read, and who sees whom.")
    explain.add_argument("spec", metavar="SPEC", help="a .hltl file, a formula, or a world's name")
    _add_group_option(explain)

    plan = add_command(
        "plan",
        "Find the shortest satisfying episode, or an upper bound on a team's probability.",
    )
    plan.add_argument(
        "world",
        metavar="WORLD",
        help="a name from `hyprl list`, or module:function for your own World",
    )
    _add_world_options(plan)
    plan.add_argument(
        "--seed", type=_create_integer_parser(0), default=0, metavar="N", help="of the reset"
    )
    _add_limit_option(plan)
    _add_json_option(plan)

    check = add_command("check", "Check recorded traces. Exits 0 if satisfied, 1 if not.")
    check.add_argument("spec", metavar="SPEC", help="a .hltl file, or a formula")
    check.add_argument("traces", type=Path, metavar="TRACES", help="a CSV or JSON Lines file")
    check.add_argument(
        "--cut", action="store_true", help="cut traces to the shortest, as the paper does"
    )
    _add_group_option(check)
    _add_json_option(check)

    reproduce = add_command("reproduce", "Run the paper's comparisons as Tune experiments.")
    reproduce.add_argument(
        "study",
        nargs="?",
        metavar="STUDY",
        choices=STUDIES,
        help=f"{', '.join(STUDIES)}; default: all",
    )
    reproduce.add_argument(
        "--method",
        action="append",
        default=[],
        dest="methods",
        metavar="TEXT",
        help="only the methods with TEXT in their names; may be repeated",
    )
    reproduce.add_argument("--quick", action="store_true", help="fewer tasks, seeds and steps")
    reproduce.add_argument(
        "--seeds", type=_create_integer_parser(1), metavar="N", help="default: 10, or 2 if quick"
    )
    reproduce.add_argument(
        "--out", type=Path, metavar="DIR", help="default: runs/reproduce, or runs/reproduce-quick"
    )
    reproduce.add_argument("--resume", action="store_true", help="continue the studies in --out")
    _add_address_option(reproduce)

    listing = add_command("list", "Show the worlds, with their options and signals.", "listing")
    listing.add_argument(
        "world", nargs="?", metavar="WORLD", help="only this one, with its formula"
    )
    return parser


def _add_world_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_parse_assignment,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an option; VALUE is read as JSON where it is JSON",
    )
    parser.add_argument("--spec", metavar="FILE", help="a formula in place of the world's own")


def _add_run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    _add_world_options(parser)
    parser.add_argument(
        "--env", dest="world", metavar="MODULE:FUNCTION", help="your own env, if the run used one"
    )
    _add_module_option(parser, "your own RLModule, if the team is made of one")


def _add_module_option(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--module", dest="module_class", metavar="MODULE:CLASS", help=purpose)


def _add_group_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--group",
        type=_parse_group,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="the members of a group that the formula binds",
    )


def _add_episodes_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--episodes",
        type=_create_integer_parser(1),
        default=1000,
        metavar="N",
        help="the report's number of episodes; default: 1000",
    )


def _add_address_option(parser: ArgumentParser) -> None:
    parser.add_argument("--address", metavar="ADDR", help="a Ray cluster to join")


def _add_limit_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=_create_integer_parser(1),
        metavar="N",
        help="the limit of transitions to search",
    )


def _add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise ArgumentTypeError(f"'{text}' is not KEY=VALUE, as in size=5")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _parse_group(text: str) -> tuple[str, list[str]]:
    name, equals, members = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise ArgumentTypeError(f"'{text}' is not NAME=MEMBERS, as in robots=r0,r1")
    return name, members.replace(",", " ").split()


def _create_integer_parser(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        with suppress(ValueError):
            number = int(text) if text.isdecimal() else float(text)  # 1e6 and 1_000 too
            if number >= minimum and number % 1 == 0:
                return int(number)
        raise ArgumentTypeError(f"'{text}' is not an integer of at least {minimum}")

    return parse_integer
