"""The type of each value, against ROS's own parser."""

from gpu_cloud_node.settings.parameter_file import read_parameter_file
from test.node.conftest import ros  # noqa: F401

VALUES = """
0 -0 7 +7 -7 010 -010 08 0x10 0X1f -0x10 0b11 0o7 1_000 99999999999999999999 1:30
1. .5 -.5 1e3 1E-3 010.5 1e 1.2.3 .inf -.inf +.INF inf Infinity .nan nan
y Y n N on ON off Off oFF yes No true FALSE null ~ text 'off' "no" '010' "1.5" ''
[010,1] [0x10,1] [1.,2e1] [y,n] [a,'off']
"""


def test_values_have_the_types_that_ros_gives_them(ros, tmp_path):  # noqa: F811
    path = tmp_path / "params.yaml"
    lines = [f"    key{i}: {text}\n" for i, text in enumerate([*VALUES.split(), "!!str 1"])]
    # ROS reads every document of a file.
    path.write_text("---\n".join(f"/**:\n  ros__parameters:\n{line}" for line in lines))
    args = ["--ros-args", "--params-file", str(path)]
    node = ros.new_node("reader", ros.context, cli_args=args, start_parameter_services=False)
    by_ros = {key: repr(given.value) for key, given in node._parameter_overrides.items()}
    node.destroy_node()
    values, _ = read_parameter_file(path, "/reader")
    assert len(values) == len(lines)
    assert {key: repr(value) for key, value in values.items()} == by_ros
