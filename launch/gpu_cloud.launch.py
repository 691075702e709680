"""Starts the node, with the Fast DDS profile for large clouds unless the user has their own."""

import json
import os
import sys
from contextlib import suppress

from ament_index_python import PackageNotFoundError, get_package_prefix
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch_ros.actions import Node

from gpu_cloud_node.environment import PACKAGE, profile_environment, share_path

TOPICS = {
    "input": "The PointCloud2 topic to read.",
    "output": "The PointCloud2 topic to publish.",
    "ground": "The topic for the ground's points, with ground.mode set.",
    "twist": "The TwistStamped topic, with deskew.source: twist.",
    "odom": "The Odometry topic, with deskew.source: odom.",
    "imu": "The Imu topic, with deskew.source: imu.",
    "lidar_odom": "The Odometry topic to publish, with odometry.enabled.",
    "crop_boxes": "The topic for the crop boxes' markers.",
    "/tf": "The topic of transforms; tf is the one in the node's namespace.",
    "/tf_static": "The topic of static transforms; tf_static is the one in the node's namespace.",
}


def remappings(given):
    pairs = [(topic, given[topic.lstrip("/")]) for topic in TOPICS]
    # These come first, since ROS takes the first rule that fits.
    rules = [rule.split(":=") for rule in given["remappings"].replace(",", " ").split()]
    if not all(len(rule) == 2 and all(rule) for rule in rules):
        raise ValueError(f"remappings must be from:=to rules, not {given['remappings']!r}")
    return [(topic, name) for topic, name in (*rules, *pairs) if name != topic]


def program():
    """ROS finds the executable only under a sourced prefix, which pip's seldom is."""
    with suppress(PackageNotFoundError, OSError):  # the latter where nothing is sourced
        if os.path.exists(f"{get_package_prefix(PACKAGE)}/lib/{PACKAGE}/cloud_node"):
            return {"package": PACKAGE, "executable": "cloud_node"}
    module = ["-m", f"{PACKAGE}.node"]
    return {"executable": sys.executable, "arguments": module, "exec_name": "cloud_node"}


def switch(text):
    """Launch's own conditions take 1 and 0 too, which a parameter would read as integers."""
    return {"1": "true", "0": "false"}.get(text, text.lower())


def node(context):
    given = context.launch_configurations
    # The node reads the file itself: launch_ros would only warn about one that is missing.
    path = os.path.expanduser(given["params_file"]) or str(share_path("config/default.yaml"))
    arguments = ["--params-file", path]
    for argument, parameter in (("use_sim_time", "use_sim_time"), ("managed", "lifecycle.managed")):
        if given[argument]:
            arguments += ["-p", f"{parameter}:={switch(given[argument])}"]
    if given["localization_map"]:  # quoted, or a folder named 2024 would be a number
        path = json.dumps(os.path.expanduser(given["localization_map"]), ensure_ascii=False)
        arguments += ["-p", f"localization.map:={path}"]
    return [
        Node(
            **program(),
            name=given["node_name"],
            namespace=given["namespace"] or None,
            ros_arguments=arguments,
            remappings=remappings(given),
            additional_env=profile_environment(),
            respawn=switch(given["respawn"]) == "true",
            respawn_delay=1.0,
            output="screen",
        )
    ]


def generate_launch_description():
    arguments = [
        *((topic.lstrip("/"), topic, description) for topic, description in TOPICS.items()),
        ("remappings", "", "Rules for any other topic, as in 'scan:=front/scan map:=front/map'."),
        ("params_file", "", "A ROS parameter file; empty is config/default.yaml."),
        # Not `map`, which a launch file that also starts Nav2 has for its own map.
        ("localization_map", "", "The map to localise in; empty leaves it to the parameter file."),
        ("namespace", "", "The node's namespace."),
        ("node_name", "gpu_cloud", "The node's name."),
        ("use_sim_time", "", "true follows /clock; empty leaves it to the parameter file."),
        ("managed", "", "true waits for a lifecycle manager; empty leaves it to the file too."),
        ("respawn", "false", "true restarts the node when it exits, as after a GPU fault."),
    ]
    declared = [DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in arguments]
    # Without the group, our defaults would replace those of a file that includes this one.
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=node)])])
