"""The `voi7t-data` command: simulate a study, or download the published atlas."""

import argparse
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from behaviour.terminal import Parser, at_least, run_command
from bids_app import atlas
from bids_app.library_caches import keep_caches_in
from bids_app.machine import usable_cpus
from bids_app.simulate.protocol import SIZES

log = logging.getLogger(__name__)


def build_parser() -> Parser:
    parser = Parser(prog="voi7t-data", description=__doc__)
    commands = parser.add_subparsers(required=True)
    simulate = commands.add_parser("simulate", help="write a BIDS study with a recorded truth")
    simulate.set_defaults(command=_simulate)
    add = simulate.add_argument
    add("folder", type=Path, metavar="DIR", help="a new or empty folder")
    add("--size", choices=SIZES, default="small", help="default: %(default)s")
    add("--participants", type=at_least(1), metavar="N", help="default: 3, 12 or 20, by size")
    add(
        "--runs",
        type=at_least(1),
        metavar="N",
        help="runs per person; default: 2, or 4 at paper size",
    )
    add("--sessions", type=at_least(1), default=1, metavar="N", help="visits that share the runs")
    add("--task", choices=("dots", "bandit"), default="dots", help="default: %(default)s")
    add(
        "--true-model",
        default="symbolic",
        metavar="M",
        help="the model behind choices and BOLD; `none` plants no value signal (default: symbolic)",
    )
    add("--effect-scale", type=at_least(0, float), default=1.0, help="multiplies the value effects")
    add("--seed", type=at_least(0), default=0, metavar="S")
    fetch = commands.add_parser("fetch", help="download the published atlas into $VOI7T_DATA")
    fetch.set_defaults(command=_fetch)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    return run_command(lambda: arguments.command(arguments))


def _simulate(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as caches:
        keep_caches_in(Path(caches))
        _write_study(arguments)


def _write_study(arguments: argparse.Namespace) -> None:
    from bids_app.simulate.study import Plan, simulate_study

    size = SIZES[arguments.size]
    n_runs = arguments.runs or size.n_runs
    protocol = replace(
        size,
        n_participants=arguments.participants or size.n_participants,
        n_runs=n_runs,
        n_sessions=min(arguments.sessions, n_runs),
    )
    plan = Plan(
        protocol, arguments.task, arguments.true_model, arguments.effect_scale, arguments.seed
    )
    simulate_study(arguments.folder, plan, atlas.builtin_atlas(), min(usable_cpus(), 4))
    log.info("The simulated study is in %s", arguments.folder)


def _fetch(arguments: argparse.Namespace) -> None:
    atlas.fetch_published(atlas.data_dir())
    log.info("The published atlas is in %s", atlas.data_dir())
