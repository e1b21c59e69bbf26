"""Starts one eye detector for each of several cameras, each in its camera's namespace.

The arguments of eye_detection.launch.py apply to every detector. `depth` is relative to each namespace. For
parameters of one camera only, add a section such as `/cabin/eye_detector` to `params_file`.
"""

from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource

from eye_detection_ros.topics import parse_camera_topics, to_absolute_topic


def create_detectors(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    image_topics = parse_camera_topics(arguments["images"])
    depth_topic = arguments.get("depth", "")
    if depth_topic.startswith("/") and len(image_topics) > 1:
        raise ValueError(
            f"depth {depth_topic} cannot be aligned to {len(image_topics)} cameras: "
            "expected a topic relative to each detector's namespace"
        )
    # All cameras are in one vehicle, so the speed topic is not relative to a camera's namespace.
    speed_topic = to_absolute_topic(arguments["speed"]) if arguments.get("speed") else ""
    launch_file = str(Path(__file__).with_name("eye_detection.launch.py"))
    return [
        GroupAction(
            [
                IncludeLaunchDescription(
                    PythonLaunchDescriptionSource(launch_file),
                    launch_arguments=[
                        ("namespace", namespace),
                        ("image", image_topic),
                        ("camera_info", ""),
                        ("speed", speed_topic),
                    ],
                )
            ]
        )
        for namespace, image_topic in image_topics.items()
    ]


def generate_launch_description() -> LaunchDescription:
    description = "Comma-separated image topics. NAMESPACE=TOPIC sets a detector's namespace."
    return LaunchDescription(
        [DeclareLaunchArgument("images", description=description), OpaqueFunction(function=create_detectors)]
    )
