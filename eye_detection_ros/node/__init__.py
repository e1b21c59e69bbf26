"""The ROS 2 node. No other package imports ROS."""
