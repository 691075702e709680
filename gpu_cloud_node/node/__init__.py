"""The ROS node. Nothing else in the package imports ROS."""
