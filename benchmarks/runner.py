"""Sections run in a child process, so that a crash or a dead CUDA context costs only one."""

import faulthandler
import multiprocessing
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from time import perf_counter

from gpu_cloud_node.tools.bench.display import hardware
from gpu_cloud_node.tools.bench.native import Missing

from .context import Context
from .report import Failure, Item, Note, Table

Section = Callable[[Context], Iterator[Item]]


def run_sections(
    sections: Mapping[str, Section], context: Context, patience: float
) -> Iterator[tuple[str, Item]]:
    """Each item with its section's name. `patience` is the longest wait for one, in seconds."""
    waiting: dict[str, Section] = {"hardware": _hardware, **sections}
    spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    while waiting:
        receiver, sender = spawn.Pipe(duplex=False)
        child = spawn.Process(target=_work, args=(list(waiting.values()), context, sender))
        child.start()
        sender.close()
        try:
            for name in list(waiting):
                del waiting[name]
                while (item := _receive(receiver, patience)) is not None:
                    yield name, item
            child.join(10)
        except ChildProcessError as error:
            yield name, Failure(str(error))
        finally:
            child.kill()
            child.join()
            receiver.close()


def _receive(receiver: Connection, patience: float) -> Item | None:
    if not receiver.poll(patience):
        raise ChildProcessError(f"no result for {patience:g} s")
    try:
        message = receiver.recv()
    except EOFError:
        raise ChildProcessError("its process crashed") from None
    if isinstance(message, str):
        raise ChildProcessError(message)
    return message


def _work(sections: list[Section], context: Context, sender: Connection) -> None:
    """Sends each section's items and then None, or else an error's text and nothing more."""
    faulthandler.enable()
    for section in sections:
        start = perf_counter()
        try:
            for item in section(context):
                sender.send(item)
        except Missing as reason:
            sender.send(Note(f"Not measured: {reason}."))
        except Exception as error:
            sender.send(f"{type(error).__name__}: {error}\n\n```\n{traceback.format_exc()}```")
            return
        if (seconds := perf_counter() - start) > 1:
            sender.send(Note(f"This section took {seconds:.0f} s."))
        sender.send(None)


def _hardware(context: Context) -> Iterator[Item]:
    yield Table("The machine.", ["Part", "Name"], [list(part) for part in hardware().items()])
