"""A complete, valid and immutable set of settings."""

import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ..backends.job import DEFAULT_OUTPUT, ground_topic
from ..errors import SettingsError
from ..formats.products import Product
from ..memory import MEMORIES
from ..memory.base import Declaration
from ..parameter import Parameter
from .checks import check_together, doubts, unknown_key_warning
from .definitions import GROUPS, PARAMETERS, definition_of, member_parameters
from .outputs import own_values, shapes_in_several_frames
from .topics import check_input_names

_log = logging.getLogger("gpu_cloud_node")

# Parameters that are no settings: those that ROS gives every node, and those of a user's subclass.
OTHER_KEYS = ("use_sim_time", "start_type_description_service", "qos_overrides", "user")
_MAX_DEPTH = 16


class Settings(Mapping[str, Any]):
    """Maps each dotted name to its typed value: `settings["voxel.leaf_size"]`.

    `warnings` lists unknown keys and doubtful combinations; `from_dict` and `from_yaml` log them.
    `parameters` holds the definition of each key, those of listed fields and boxes included.
    `outputs` holds the whole settings of each named output.
    """

    def __init__(self, values: Mapping[str, Any] | None = None, *, named: bool = False) -> None:
        """`named` is for the settings of a named output."""
        given = flatten({} if values is None else values)
        self.parameters = _parameters_for(given)
        self._values = {
            name: parameter.parse(given[name]) if name in given else parameter.default
            for name, parameter in self.parameters.items()
        }
        check_together(self._values)
        warnings = doubts(self._values)
        for kind in () if named else MEMORIES:
            warnings += kind.check_top_level(self._values)
        self.outputs: dict[str, Settings] = {}
        for name in self._values["outputs.names"]:
            warnings += self._add_output(name, given)
        check_input_names(self._values, self.outputs)
        warnings += shapes_in_several_frames(self._values, self.outputs)
        listed = tuple(f"outputs.{name}." for name in self.outputs)
        unknown = [
            unknown_key_warning(key, self._values)
            for key in given
            if key not in self._values and key.split(".")[0] not in OTHER_KEYS
            if not key.startswith(listed)
        ]
        self.warnings = (*unknown, *warnings)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Settings":
        """From dotted or nested keys. Raises `SettingsError` with the offending key."""
        return cls(values)._logged()

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str], node: str = "/gpu_cloud") -> "Settings":
        """From a ROS parameter file, as the node with the full name `node` would read it."""
        from .parameter_file import read_parameter_file

        values, warnings = read_parameter_file(path, node)
        try:
            settings = cls(values)
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None
        settings.warnings = (*warnings, *settings.warnings)
        return settings._logged()

    def replace(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes` applied together."""
        return Settings.from_dict({**self.changed(), **flatten(changes)})

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return {k: v for k, v in self._values.items() if v != self.parameters[k].default}

    @property
    def every_output(self) -> dict[str, "Settings"]:
        """As `outputs`, with the default output first."""
        return {DEFAULT_OUTPUT: self, **self.outputs}

    @property
    def memories(self) -> dict[str, Declaration]:
        """Those that the settings turn on, by name and in the order that they run."""
        every = self.every_output.items()
        found = (kind.declare(name, values) for kind in MEMORIES for name, values in every)
        return {declared.name: declared for declared in found if declared}

    @property
    def products(self) -> list[Product]:
        """All that the node publishes for a frame."""
        remembered = [p for declared in self.memories.values() for p in declared.products]
        products = []
        for name, values in self.every_output.items():
            if all(product.topic != name for product in remembered):
                products.append(Product(name, values["output.type"], name, values["output.type"]))
                if values["ground.mode"] != "none":
                    products.append(Product(ground_topic(name), "cloud", name, "ground"))
        return products + remembered

    def _add_output(self, name: str, given: Mapping[str, Any]) -> list[str]:
        """Returns the warnings that are this output's alone."""
        prefix, overrides = f"outputs.{name}.", own_values(given, name)
        shared = {key: value for key, value in given.items() if not key.startswith("outputs.")}
        try:
            output = self.outputs[name] = Settings({**shared, **overrides}, named=True)
        except SettingsError as error:
            lead = prefix if str(error).startswith(tuple(overrides)) else f"{prefix[:-1]}: "
            raise SettingsError(f"{lead}{error}") from None
        # Hold the overrides, and the top-level keys of boxes and fields that only it lists.
        for key in (*shared, *(prefix + key for key in overrides)):
            parameter = definition_of(key)
            if parameter and key not in self._values and key.removeprefix(prefix) in output:
                self.parameters[key], self._values[key] = parameter, parameter.parse(given[key])
        unknown = [prefix + unknown_key_warning(k, output) for k in overrides if k not in output]
        new_doubts = [doubt for doubt in doubts(output) if doubt not in doubts(self._values)]
        return unknown + [f"{prefix[:-1]}: {doubt}" for doubt in new_doubts]

    def _logged(self) -> "Settings":
        for warning in self.warnings:
            _log.warning(warning)
        return self

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Settings({self.changed()})"


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    if not isinstance(values, Mapping):
        raise SettingsError(f"settings must be a mapping of names to values, not {values!r}")
    if prefix.count(".") > _MAX_DEPTH:
        raise SettingsError(f"{prefix[:-1]} is nested too deeply")
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        found = flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        for twice in flat.keys() & found.keys():
            raise SettingsError(f"{twice} is given twice, nested and dotted")
        flat.update(found)
    return flat


def _parameters_for(given: Mapping[str, Any]) -> dict[str, Parameter]:
    parameters = {}
    for name, parameter in PARAMETERS.items():
        if "<" not in name:
            parameters[name] = parameter
        if name in GROUPS:
            for member in parameter.parse(given.get(name, ())):
                parameters.update((p.name, p) for p in member_parameters(name, member))
    return parameters
