"""Readers of ROS bags. Only this subpackage needs `rosbags` and `mcap`, which a robot may lack."""
