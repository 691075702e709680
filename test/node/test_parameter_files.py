"""`Settings.from_yaml` against ROS's own parser, and the shipped default file."""

import re

import pytest

from gpu_cloud_node import Settings
from gpu_cloud_node.node.arguments import readable_arguments
from gpu_cloud_node.settings import PARAMETERS
from test.support import ROOT

DEFAULT = ROOT / "config/default.yaml"


def section(name, *lines):
    return f"{name}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in lines)


def leaf(name, size):
    return section(name, f"voxel.leaf_size: {size}")


NAMES = "/** /* gpu_cloud /gpu_cloud other /robot/gpu_cloud robot/gpu_cloud /**/gpu_cloud"
NAMES += " /*/gpu_cloud /robot/* /robot/** /other/**"
TYPED = section(
    "/**",
    "voxel: {leaf_size: [1, 2, 3], mode: First}",
    "filter.max_range: 100",
    "filter:",
    "  min_range: 1e-1",
    "  drop_zeros: no",
    "ground.mode: off",
    "transform.target_frame: '/base'",
    "deskew.timeout: '0.5'",
)
FILES = {
    **{name: leaf(name, 2) for name in NAMES.split()},
    "nested namespace": "robot:\n  gpu_cloud:\n    ros__parameters:\n      max_points: 5\n",
    "wildcard first": leaf("/**", 2) + leaf("gpu_cloud", 3) + leaf("/robot/gpu_cloud", 4),
    "wildcard last": leaf("gpu_cloud", 3) + leaf("/robot/gpu_cloud", 4) + leaf("/**", 2),
    "section twice": leaf("/**", 2) + leaf("/**/gpu_cloud", 3) + leaf("/**", 4),
    "key twice": section("/**", "max_points: 5", "max_points: 6"),
    "nested and dotted": TYPED,
    "crlf": TYPED.replace("\n", "\r\n"),
    "bom": "\ufeff" + TYPED,
    "mixed numbers": section(
        "/**", "transform.source: fixed", "transform.translation: [0, 1.5, -2]"
    ),
    "mixed, with a tab": section(
        "/**", "voxel.leaf_size:\t[1, 1.5, 1e0]", "filter.max_range: !!str 9"
    ),
    "x and y": section("/**", "filter.fields: [x, y]", "filter.y.min: -.inf", "filter.y.max: 3"),
    "empty list": section("/**", "fields.keep: []", "max_points: 5"),
    "default": DEFAULT.read_text(),
}


@pytest.mark.parametrize("case", FILES)
def test_from_yaml_agrees_with_ros(ros, tmp_path, case):
    path = tmp_path / "params.yaml"
    path.write_bytes(FILES[case].encode())
    args = readable_arguments(["--ros-args", "--params-file", str(path)], str(tmp_path))
    assert (str(path) in args) == (case not in ("mixed numbers", "mixed, with a tab", "x and y"))
    for namespace in ("", "/robot", "/robot/front"):
        node = ros.new_node(
            "gpu_cloud",
            ros.context,
            namespace=namespace,
            cli_args=args,
            start_parameter_services=False,
        )
        overrides = node._parameter_overrides
        node.destroy_node()
        by_ros = Settings({k: [] if p.value is None else p.value for k, p in overrides.items()})
        assert dict(Settings.from_yaml(path, f"{namespace}/gpu_cloud")) == dict(by_ros), namespace


def test_the_default_file_holds_the_defaults_for_any_node():
    settings = Settings.from_yaml(DEFAULT, "/any/name")
    assert (settings.changed(), settings.warnings) == ({}, ())


def test_the_default_file_names_and_explains_every_setting():
    named = re.findall(r"^ +#.*\n +(?:# )?([a-z_.<>]+): ", DEFAULT.read_text(), re.MULTILINE)
    assert set(named) == set(PARAMETERS)
