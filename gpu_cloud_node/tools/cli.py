"""The `gpu_cloud` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import io
import logging
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import BackendError, CloudError, SettingsError, ToolError
from .text import PrintableFormatter, printable

COMMANDS = {
    "demo": "run the node on a simulated LiDAR and report what it does",
    "simulate": "record a robot's drive through a simulated warehouse",
    "play": "publish a cloud file or a recording",
    "bench": "time the pipeline on this machine",
    "process": "filter a cloud file, a folder or a recording",
    "map": "make a map for localisation and Nav2 from a recording or a folder",
    "tune": "show what each stage removes, and choose a leaf size and ground settings",
    "doctor": "check the GPU, ROS and DDS set-up",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="gpu_cloud", description="Tools of gpu_cloud_node.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # a command's imports cost the others nothing
            module = importlib.import_module(f".{name}", __package__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter("warning: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return args.run(args)
    except (ToolError, CloudError, SettingsError, BackendError, OSError) as error:
        cause = str(error)
    except MemoryError as error:
        cause = f"out of memory ({error})" if str(error) else "out of memory"
    except KeyboardInterrupt:
        return 130
    print(f"gpu_cloud {args.command}: {printable(cause)}", file=sys.stderr)
    return 1
