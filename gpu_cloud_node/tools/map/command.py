"""Places each sweep, gathers the site, and writes it."""

import argparse
import logging
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from time import perf_counter

import numpy as np

from ...cloud import Cloud
from ...errors import CloudError, ToolError
from ...formats import Style, write_file
from ...formats.kinds import SIGNATURE, first_bytes
from ...pipeline import Pipeline
from ..files.replacing import entries_of
from ..pictures import check_picture
from ..process.frame import Tally
from ..process.options import add_input_arguments, add_run_arguments, check_rate
from ..process.places import OutputPath, stage
from ..process.sources import read_frames
from ..process.trajectory import tum_line
from ..progress import progress
from ..text import each_warning_once, printable
from . import settings
from .picture import draw_map
from .plan import FREE, OCCUPIED
from .poses import POINTS, PoseSource
from .site import BuiltMap, Site

_log = logging.getLogger("gpu_cloud_node")

_CLOUD, _PLAN, _IMAGE, _PICTURE = _FILES = "cloud.pcd", "map.yaml", "map.pgm", "picture.png"
_FLOAT32_REACH = 8192  # m, within which float32 holds a millimetre


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add = parser.add_argument
    add("output", type=Path, metavar="FOLDER", help=f"gets {', '.join(_FILES)}")
    add("--fixed-frame", metavar="FRAME", help="take the poses from TF, in a frame such as map")
    add("--leaf", type=float, default=0.1, metavar="M", help="between points (default: 0.1)")
    add("--trajectory", type=Path, metavar="FILE", help="write the poses in TUM format")
    add("--picture", type=Path, metavar="FILE", help=f"default: {_PICTURE} in FOLDER")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    started, tally = perf_counter(), Tally()
    for_poses, for_grid = settings.load(args)
    files = [path for path in (args.trajectory, args.picture) if path]
    _check(args, files)
    staged = stage(args, files, [OutputPath(args.output)], [args.output / name for name in _FILES])

    with ExitStack() as stack:
        stack.enter_context(each_warning_once(lambda text: text.removeprefix(f"{POINTS}: ")))
        hidden = {path: stack.enter_context(one.writing()) for path, one in staged.items()}
        (folder := hidden[args.output]).mkdir()
        tum = args.trajectory and stack.enter_context(hidden[args.trajectory].open("w"))
        spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        site = Site(args.leaf, stack.enter_context(Pipeline(for_grid)), spool)
        locator = stack.enter_context(closing(PoseSource(for_poses, tally)))
        frames = read_frames(args, for_poses, tally, args.rate or 10, args.quiet)
        for scans in stack.enter_context(closing(frames)):
            try:
                sweep, pose = locator.locate(scans)
            except CloudError as error:
                tally.drop(error, len(scans.present))
                continue
            site.add(sweep)
            if tum:
                tum.write(tum_line(sweep.stamp_ns, pose))
        tally.check(args.strict)
        site.end()
        if not site.sights:
            raise ToolError("nothing written: no point passes the filters")
        for _ in progress(site.votes(), site.sights, "sweep", args.quiet, stack, "what moved"):
            pass
        made = site.finish()
        _write(made, folder)
        draw_map(hidden[args.picture] if args.picture else folder / _PICTURE, made)
    print(*map(printable, [*tally.lines(), *_summary(made)]), sep="\n")
    print(f"wrote {' and '.join(map(printable, staged))} in {perf_counter() - started:.1f} s")
    return 0


def _check(args: argparse.Namespace, files: list[Path]) -> None:
    check_rate(args)
    check_picture(args.picture or Path(_PICTURE))
    if not 0.01 <= args.leaf <= 2:
        raise ToolError(f"--leaf must be from 0.01 to 2, not {args.leaf}")
    folder, named = args.output, {path.resolve() for path in files}
    if folder.suffix.lower() in (".pcd", ".ply", ".las", ".laz", ".yaml", ".pgm"):
        raise ToolError(f"{folder} has to be a folder, which gets {_CLOUD} and {_PLAN}")
    if named & {(folder / name).resolve() for name in _FILES[: 3 if args.picture else 4]}:
        raise ToolError(f"--trajectory and --picture need other names than {', '.join(_FILES)}")
    if args.force and folder.is_dir():
        ours = (folder / _PLAN).is_file() and SIGNATURE.encode() in first_bytes(folder / _PLAN)
        for path in entries_of(folder):
            if path.resolve() not in named and not (
                ours and path.name in _FILES and path.is_file()
            ):
                raise ToolError(f"{folder} holds {path.name}; --force replaces only an earlier map")


def _write(made: BuiltMap, folder: Path) -> None:
    kind = np.float32 if np.abs(made.points).max(initial=0) < _FLOAT32_REACH else np.float64
    write_file(folder / _CLOUD, Cloud.from_numpy(made.points.astype(kind)), Style())
    made.plan.write(folder / _PLAN, folder / _IMAGE)
    if not (made.plan.cells == FREE).any():
        _log.warning(f"no floor was found, so {_PLAN} has no free cell; z has to point up")


def _summary(made: BuiltMap) -> list[str]:
    cells, resolution = made.plan.cells, made.plan.resolution
    free, occupied = (np.count_nonzero(cells == one) * resolution**2 for one in (FREE, OCCUPIED))
    way = np.linalg.norm(np.diff(made.path, axis=0), axis=1).sum()
    return [
        f"{_CLOUD}: {len(made.points):,} points from {len(made.path):,} sweeps along {way:,.0f} m, "
        f"without {len(made.removed):,} that moved",
        f"{_PLAN}: {cells.shape[1]:,} x {cells.shape[0]:,} cells of {resolution:g} m, "
        f"{free:,.0f} m2 free and {occupied:,.0f} m2 occupied",
    ]
