"""Time the pipeline beside its peers, and hold it to its speed targets."""

import argparse
import os
import sys
from pathlib import Path

from gpu_cloud_node.tools.bench.native import PEERS_VARIABLE

from .build import build_peers
from .context import Context
from .plot import plot
from .report import Report
from .runner import run_sections
from .sections import QUICK, SECTIONS


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--clouds", type=Path, help="a folder of real .npz sweeps (default: simulated ones)")
    add("--out", type=Path, default=Path("build/benchmarks"), help="default: %(default)s")
    add("--only", metavar="SECTION,...", help=f"any of {', '.join(SECTIONS)}")
    add("--quick", action="store_true", help=f"fewer samples, and only {', '.join(QUICK)}")
    add("--effort", type=float, default=1.0, help="multiplies the number of samples")
    add("--max-points", type=int, default=10_000_000, help="the largest cloud in `sizes`")
    add("--cuda-arch", help="for building the Thrust peer, such as 87 (default: this GPU's)")
    args = parser.parse_args(argv)
    args.only = args.only.split(",") if args.only else list(QUICK if args.quick else SECTIONS)
    for name in args.only:
        if name not in SECTIONS:
            parser.error(f"no section {name!r}; choose from {', '.join(SECTIONS)}")
    if args.clouds and not args.clouds.is_dir():
        parser.error(f"--clouds: {args.clouds} is not a folder")
    if not 0 < args.effort <= 1000:
        parser.error("--effort must be above 0 and at most 1000")
    if args.max_points < 100:
        parser.error("--max-points must be at least 100")
    return args


def main(argv: list[str] | None = None) -> int:
    """Exit status 1 means a failed section or a wrong output, not a missed target."""
    args = parse(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    if not os.environ.get(PEERS_VARIABLE):
        os.environ[PEERS_VARIABLE] = str(build_peers(args.cuda_arch))
    context = Context(args.clouds, args.effort * (0.4 if args.quick else 1), args.max_points)
    report = Report(args.out)
    sections = {name: SECTIONS[name] for name in args.only}
    for section, item in run_sections(sections, context, patience=120 * max(1, args.effort)):
        report.add(section, item)
    report.finish()
    plot(report.tables, args.out / "scaling.png")
    return int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
