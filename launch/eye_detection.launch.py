"""Starts the eye detector for one camera. `params_file` overrides `preset`, and arguments override both."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

PACKAGE = "eye_detection_ros"
PRESET_FILES = {
    "robot": "robot.yaml",
    "driver": "driver_camera.yaml",
    "euro_ncap": "euro_ncap.yaml",
    "addw": "addw.yaml",
}
TOPIC_DESCRIPTIONS = {
    "image": "The image topic. A name that ends in /compressed selects the compressed transport.",
    "camera_info": "The calibration topic. By default, camera_info in the image topic's namespace.",
    "depth": "The topic of a depth image that is aligned to the image: 16UC1 or 32FC1.",
    "speed": "The vehicle speed topic: TwistStamped or Odometry.",
}
PARAMETER_CHOICES = {
    "image_transport": ["raw", "compressed"],
    "lossless": ["true", "false"],
    "ros4hri": ["true", "false"],
    "use_sim_time": ["true", "false"],
}


def resolve_parameter_files(preset: str, params_file: str) -> list[Path]:
    """Return the parameter files in ascending priority.

    A relative `params_file` that does not exist in the working directory may name one of the package's own
    files, such as `config/robot.yaml`.

    Raises:
        FileNotFoundError: If a file is missing. launch_ros would only warn, and start with the defaults.
    """
    share_directory = Path(get_package_share_directory(PACKAGE))
    preset_paths = [share_directory / "config" / PRESET_FILES[preset]] if preset else []
    if not params_file:
        return [share_directory / "config" / "eye_detection.yaml", *preset_paths]
    for path in (Path(params_file).expanduser(), share_directory / params_file):
        if path.is_file():
            return [*preset_paths, path]
    raise FileNotFoundError(f"params_file {params_file} is not a file")


def create_detector(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    paths = resolve_parameter_files(arguments["preset"], arguments["params_file"])
    overrides = {
        name: {"true": True, "false": False}.get(arguments[name], arguments[name])
        for name in PARAMETER_CHOICES
        if arguments[name]
    }
    node = Node(
        package=PACKAGE,
        executable="eye_detector",
        name="eye_detector",
        namespace=arguments["namespace"] or None,
        parameters=[*map(str, paths), *([overrides] if overrides else [])],
        remappings=[(name, arguments[name]) for name in TOPIC_DESCRIPTIONS if arguments[name]],
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, description in TOPIC_DESCRIPTIONS.items()
            ),
            DeclareLaunchArgument(
                "namespace", default_value="", description="The namespace of the node and its topics."
            ),
            DeclareLaunchArgument(
                "preset",
                default_value="",
                choices=["", *PRESET_FILES],
                description="One of the package's parameter files.",
            ),
            DeclareLaunchArgument(
                "params_file", default_value="", description="A parameter file, which overrides the preset."
            ),
            *(
                DeclareLaunchArgument(
                    name,
                    default_value="",
                    choices=["", *choices],
                    description="Overrides the parameter of this name.",
                )
                for name, choices in PARAMETER_CHOICES.items()
            ),
            OpaqueFunction(function=create_detector),
        ]
    )
