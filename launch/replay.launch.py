"""Plays one camera of a bag through the detector, on simulated time and without dropping frames.

The player starts paused, and resumes once the detector has discovered it. The launch shuts down after the
detector has processed the last frame. The arguments of eye_detection.launch.py apply too.
"""

import sys
import tempfile
from pathlib import Path

import yaml
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit, OnShutdown
from launch.events.process import ProcessExited
from launch.launch_description_sources import PythonLaunchDescriptionSource

from eye_detection_ros.topics import get_camera_info_topic, to_absolute_topic

# Overrides the QoS with which the images were recorded.
LOSSLESS_QOS = {"reliability": "reliable", "durability": "volatile", "history": "keep_all"}
RESUME_COMMAND = ["ros2", "service", "call", "/rosbag2_player/resume", "rosbag2_interfaces/srv/Resume"]


def create_actions(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    bag = Path(arguments["bag"]).expanduser().absolute()
    if not bag.exists():
        raise FileNotFoundError(f"bag {bag} does not exist")
    image = to_absolute_topic(arguments["image"])
    # The player publishes under the bag's absolute names, whatever the detector's namespace is.
    topics = {"image": image, "camera_info": get_camera_info_topic(image)}
    for name in ("camera_info", "depth", "speed"):
        if arguments.get(name):
            topics[name] = to_absolute_topic(arguments[name])
    node_name = to_absolute_topic(f"{arguments.get('namespace', '').strip('/')}/eye_detector")

    temporary_directory = tempfile.TemporaryDirectory()
    qos_file = Path(temporary_directory.name, "qos.yaml")
    qos_file.write_text(
        yaml.safe_dump({topics[name]: dict(LOSSLESS_QOS) for name in ("image", "depth") if name in topics})
    )
    options = ["--rate", arguments["rate"], "--clock", "100", "--qos-profile-overrides-path", str(qos_file)]
    options += ["--start-paused", "--wait-for-all-acked", "0", "--disable-keyboard-controls"]
    player = ExecuteProcess(
        cmd=["ros2", "bag", "play", str(bag), *options, "--topics", *topics.values()], output="screen"
    )
    wait_command = [sys.executable, "-m", "eye_detection_ros.node.wait"]
    wait_until_ready, wait_until_idle = (
        ExecuteProcess(cmd=[*wait_command, state, node_name], output="screen") for state in ("ready", "idle")
    )
    resume = ExecuteProcess(cmd=RESUME_COMMAND)

    def on_process_exit(event: ProcessExited, context: LaunchContext) -> Action | None:
        if context.is_shutdown:
            return None
        if event.returncode:
            raise RuntimeError(f"{event.process_name} failed with status {event.returncode}")
        if event.action is resume:
            return None
        next_actions = {wait_until_ready: resume, player: wait_until_idle}
        return next_actions.get(event.action, Shutdown(reason="the replay has ended"))

    detector_arguments = {**topics, "image_transport": "raw", "lossless": "true", "use_sim_time": "true"}
    return [
        RegisterEventHandler(OnProcessExit(on_exit=on_process_exit)),
        RegisterEventHandler(OnShutdown(on_shutdown=lambda _event, _context: temporary_directory.cleanup())),
        IncludeLaunchDescription(
            PythonLaunchDescriptionSource(str(Path(__file__).with_name("eye_detection.launch.py"))),
            launch_arguments=detector_arguments.items(),
        ),
        player,
        wait_until_ready,
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The bag's directory or file."),
            DeclareLaunchArgument("image", description="The image topic, as `ros2 bag info` lists it."),
            DeclareLaunchArgument("rate", default_value="1.0", description="Playback rate; 1 is real time."),
            OpaqueFunction(function=create_actions),
        ]
    )
