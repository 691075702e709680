"""What a memory is to the pipeline, the node and the tools."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from ..backends.device import Device
from ..backends.stage import Values
from ..formats.products import Product
from ..parameter import Parameter
from .frame import Frame


class Call(NamedTuple):
    """A service or a topic of the node, and the memory's method that it leads to.

    A service's method takes nothing and a topic's takes the message. It may return a sentence.
    """

    name: str
    type: str  # such as std_srvs/srv/Trigger
    method: str


class Declaration(NamedTuple):
    """What one memory needs and makes, under given settings."""

    kind: type["Memory"]
    name: str  # leads its keys in the diagnostics
    output: str  # the output whose cloud it needs, which is then made in every frame
    settings: Values  # that output's
    products: tuple[Product, ...]  # one that has the output's name takes the place of its cloud
    samples: bool = False  # it needs that cloud as `stages.sample` gives it
    # The frames that it wants in `Scan.frames`, each with whether it moves and so is waited for.
    # One that TF lacks is left out, and costs no cloud.
    frames: Mapping[str, bool] = {}
    gives: str = ""  # a fixed frame that it puts in `Frame.poses`; outputs in it wait for that
    moves_points: bool = False  # its update may change the clouds, so they wait for it
    feeds: tuple[Call, ...] = ()
    services: tuple[Call, ...] = ()
    aids: tuple[str, ...] = ()  # the motion topics that it wants in `Scan.feeds`
    rate: float = 0.0  # times a second that `carry` has something to give

    @property
    def sends_tf(self) -> bool:
        return any(product.kind == "transform" for product in self.products)


class Memory:
    """The class declares a kind of memory. An instance lasts from frame to frame.

    It keeps what lies on the GPU in a `Resident`, and works on it within `Device.run`.
    """

    PARAMETERS: ClassVar[tuple[Parameter, ...]] = ()
    PER_OUTPUT: ClassVar[bool] = False  # whether a named output can replace its parameters
    COUNTS: ClassVar[dict[str, str]] = {}  # its keys in `Frame.counts`, each with a label
    RENEWED_BY: ClassVar[tuple[str, ...]] = ()  # a change to one of these makes a new instance

    @staticmethod
    def check(values: Values) -> None:
        """Raise `SettingsError` for settings that contradict each other."""

    @staticmethod
    def check_top_level(values: Values) -> Iterable[str]:
        """As `check` and `doubts` together, but not for the settings of a named output."""
        return ()

    @staticmethod
    def doubts(values: Values) -> Iterable[str]:
        """Warnings for settings that are valid, but unlikely to do what was meant."""
        return ()

    @classmethod
    def declare(cls, output: str, values: Values) -> Declaration | None:
        """The memory that these settings of an output call for, if any."""
        raise NotImplementedError

    def __init__(self, declared: Declaration, device: Device, live: bool) -> None:
        """May raise `SettingsError` or `BackendError`. If it is `live`, no frame may wait long."""
        self.declared, self.device, self.live = declared, device, live

    def prepare(self, declared: Declaration) -> None:
        """Do what may fail of a change of settings, to no effect until `configure` follows."""

    def configure(self, declared: Declaration) -> None:
        """Take other settings and keep what is remembered. It must not fail."""
        self.declared = declared

    def predict(self, frame: Frame) -> None:
        """Before the stages run."""

    def update(self, frame: Frame) -> None:
        """After its output has been made, or has failed. An exception costs only this call."""
        raise NotImplementedError

    def carry(self) -> list[tuple[Product, Any]]:
        """Between frames: the products that its aids' newest samples give."""
        return []

    def reset(self) -> str | None:
        """Forget."""
        raise NotImplementedError

    def close(self) -> None:
        """Free what it holds on the device."""
