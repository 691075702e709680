"""Starts the node, with the Fast DDS profile for large clouds unless the user has their own."""

import os

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch_ros.actions import Node

from gpu_cloud_node.environment import PROFILE_VARIABLES, dds_environment, share_path

TOPICS = {
    "input": "The PointCloud2 topic to read.",
    "output": "The PointCloud2 topic to publish.",
    "ground": "The topic for the ground's points, with ground.mode set.",
    "twist": "The TwistStamped topic, with deskew.source: twist.",
    "odom": "The Odometry topic, with deskew.source: odom.",
    "imu": "The Imu topic, with deskew.source: imu.",
}


def node(context):
    given = context.launch_configurations
    # The node reads the file itself: launch_ros would only warn about one that is missing.
    path = os.path.expanduser(given["params_file"]) or str(share_path("config/default.yaml"))
    arguments = ["--params-file", path]
    if given["use_sim_time"]:
        arguments += ["-p", f"use_sim_time:={given['use_sim_time']}"]
    environment = dds_environment(os.environ)
    return [
        Node(
            package="gpu_cloud_node",
            executable="cloud_node",
            name=given["node_name"],
            namespace=given["namespace"] or None,
            ros_arguments=arguments,
            remappings=[(topic, given[topic]) for topic in TOPICS if given[topic] != topic],
            additional_env={k: environment[k] for k in PROFILE_VARIABLES if k in environment},
            respawn=given["respawn"].lower() == "true",
            respawn_delay=1.0,
            output="screen",
        )
    ]


def generate_launch_description():
    arguments = [
        *((topic, topic, description) for topic, description in TOPICS.items()),
        ("params_file", "", "A ROS parameter file; empty is config/default.yaml."),
        ("namespace", "", "The node's namespace."),
        ("node_name", "gpu_cloud", "The node's name."),
        ("use_sim_time", "", "true follows /clock; empty leaves it to the parameter file."),
        ("respawn", "false", "true restarts the node when it exits, as after a GPU fault."),
    ]
    declared = [DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in arguments]
    # Without the group, our defaults would replace those of a file that includes this one.
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=node)])])
