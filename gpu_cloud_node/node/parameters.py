"""The settings as ROS parameters."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter as RosParameter

from ..errors import BackendError, SettingsError
from ..settings import Parameter, Settings
from ..settings.definitions import definition_of
from ..settings.outputs import own_values
from .log import log

_QOS = "qos_overrides."


class Parameters:
    """Declares the settings, and hands each valid change to `apply` as a whole.

    The executor runs one callback at a time, so a change always falls between two frames. The
    node has to allow undeclared parameters, or a new box could not come with its corners.
    """

    def __init__(self, node: Node, apply: Callable[[Settings], None]) -> None:
        self._node, self._apply = node, apply
        self._busy = False
        # rclpy has no public way to list the overrides that nothing has declared.
        self._overrides = {name: p.value for name, p in node._parameter_overrides.items()}
        # A value of None is `[]`, which has no type in ROS.
        self._given: dict[str, Any] = {
            k: [] if v is None else v for k, v in self._overrides.items()
        }
        self.settings = Settings.from_dict(self._given)
        self._declare(self.settings)
        log.info(f"settings in force: {_listed(self.settings.changed()) or 'the defaults'}")
        node.add_on_set_parameters_callback(self._on_set)

    @contextmanager
    def declaring(self) -> Iterator[None]:
        """Declaring a parameter, as a topic does for its QoS, is no change of the settings."""
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def check_qos_overrides(self) -> None:
        """Call it once the topics have declared their QoS."""
        declared = [_QOS + name for name in self._node.get_parameters_by_prefix(_QOS[:-1])]
        for name in self._overrides:
            if name.startswith(_QOS) and name not in declared:
                known = sorted({key.rpartition(".")[0] for key in declared})
                log.warning(f"{name} has no effect; QoS overrides go under {', '.join(known)}")

    def _declare(self, settings: Settings) -> None:
        for name, parameter in settings.parameters.items():
            # Dynamic typing lets 100 stand for 100.0, and one leaf size for three.
            descriptor = ParameterDescriptor(
                description=parameter.description,
                additional_constraints=parameter.accepts,
                dynamic_typing=True,
            )
            if self._node.has_parameter(name):
                if self._node.describe_parameter(name).description:
                    continue
                # It was set before its box, field or output was listed.
                self._node.undeclare_parameter(name)
            value = _ros_value(parameter, settings[name])
            self._node.declare_parameter(name, value, descriptor, ignore_override=True)

    def _on_set(self, parameters: list[RosParameter]) -> SetParametersResult:
        """Humble has no post-set callback. This one runs first, and no later one refuses."""
        ours = (p for p in parameters if p.name.partition(".")[0] not in ("use_sim_time", "user"))
        changes = {p.name: p.value for p in ours}
        if self._busy or not changes:  # declaring a parameter calls this too
            return SetParametersResult(successful=True)
        try:
            with self.declaring():
                self._change(changes)
        except (SettingsError, BackendError) as error:
            log.warning(f"refused {_listed(changes)}: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _change(self, changes: dict[str, Any]) -> None:
        given = {**self._given, **changes}
        for name, value in changes.items():
            if value is None and name.startswith("outputs.") and name.count(".") > 1:
                del given[name]  # the output takes the top-level value again
            elif value is None:
                raise SettingsError(f'{name} needs a value; [""] is an empty list')
        settings = Settings(given)
        for name in (changes.keys() & given.keys()) - settings.keys():
            _unlisted_member(name, changes[name], settings).parse(changes[name])
        self._apply(settings)
        for warning in settings.warnings:
            if warning not in self.settings.warnings:
                log.warning(warning)
        self.settings, self._given = settings, given
        self._declare(settings)
        log.info(f"changed {_listed({k: settings.get(k, v) for k, v in changes.items()})}")


def _unlisted_member(name: str, value: Any, settings: Settings) -> Parameter:
    """A box, a field or an output may be set up first and listed afterwards."""
    if parameter := definition_of(name):
        if name.startswith("outputs."):
            own_values({name: value}, name.split(".")[1])  # refuses a key that all outputs share
        return parameter
    if name.startswith(_QOS):
        raise SettingsError(f"{name} can be set only at start-up")
    about_it = (warning for warning in settings.warnings if warning.startswith(f"{name} "))
    raise SettingsError(next(about_it, f"{name} is not a setting"))


def _ros_value(parameter: Parameter, value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    if parameter.kind == "size" and len(set(value)) == 1:
        return value[0]
    return list(value) or [""]


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{k}: {list(v) if isinstance(v, tuple) else v}" for k, v in values.items())
