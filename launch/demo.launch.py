"""The node on a simulated LiDAR that drives down a street. It publishes on /output."""

import os
import sys

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from gpu_cloud_node.environment import PROFILE_VARIABLES, dds_environment, share_path


def processes(context):
    given = context.launch_configurations
    # Whatever sends or receives the large clouds needs the profile, not only the node.
    profile = {k: v for k, v in dds_environment(os.environ).items() if k in PROFILE_VARIABLES}
    lidar = [sys.executable, "-m", "gpu_cloud_node.tools.demo.lidar"]
    if given["scene"] == "warehouse":
        lidar.append("--warehouse")
    elif given["sensors"] == "2":
        lidar.append("--pair")
    actions = [
        IncludeLaunchDescription(
            PythonLaunchDescriptionSource(str(share_path("launch/gpu_cloud.launch.py"))),
            launch_arguments={"params_file": given["params_file"]}.items(),
        ),
        ExecuteProcess(cmd=lidar, name="lidar", additional_env=profile, output="screen"),
    ]
    if given["rviz"].lower() == "true":
        view = ["-d", given["view"]]
        actions.append(
            Node(package="rviz2", executable="rviz2", arguments=view, additional_env=profile)
        )
    return actions


def generate_launch_description():
    arguments = [
        ("params_file", str(share_path("config/demo.yaml")), "A ROS parameter file."),
        ("rviz", "false", "true shows the output and the crop boxes in RViz."),
        ("view", str(share_path("config/demo.rviz")), "The RViz file that it opens."),
    ]
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in arguments),
            DeclareLaunchArgument(
                "sensors",
                default_value="1",
                choices=["1", "2"],
                description="1 publishes on /input, 2 on /front/points and /rear/points.",
            ),
            DeclareLaunchArgument(
                "scene",
                default_value="street",
                choices=["street", "warehouse"],
                description="The warehouse's robot has one LiDAR, and publishes /imu and /odom.",
            ),
            OpaqueFunction(function=processes),
        ]
    )
