"""A simulated warehouse robot, and one node that gives its odometry and a grid for Nav2."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from gpu_cloud_node.environment import share_path


def generate_launch_description():
    params_file = str(share_path("config/warehouse.yaml"))
    arguments = {"scene": "warehouse", "view": str(share_path("config/warehouse.rviz"))}
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "params_file", default_value=params_file, description="A ROS parameter file."
            ),
            IncludeLaunchDescription(
                PythonLaunchDescriptionSource(str(share_path("launch/demo.launch.py"))),
                launch_arguments=arguments.items(),
            ),
        ]
    )
