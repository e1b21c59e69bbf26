from pathlib import Path

import pytest
import yaml

from eye_detection_ros import Config, ConfigError
from eye_detection_ros.config.file import MAX_FILE_BYTES, is_ros_parameter, load_config, parse_value
from eye_detection_ros.config.template import render_markdown, render_yaml

CONFIG_DIR = Path(__file__).resolve().parents[2] / "config"
PARAMETERS = "max_faces: 3\nmirrored: true\nno_image_warning_s: 10.0\n"
EXPECTED = Config(max_faces=3, mirrored=True, no_image_warning_s=10.0)


def make_section(node, parameters=PARAMETERS):
    return f"{node}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in parameters.splitlines())


CLEAN = make_section("/**")


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "params.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path)

    return load


@pytest.mark.parametrize(
    ("name", "render"), [("config/eye_detection.yaml", render_yaml), ("docs/parameters.md", render_markdown)]
)
def test_the_generated_files_are_up_to_date(name, render):
    command = f"python -m eye_detection_ros.config.template {name}"

    assert (CONFIG_DIR.parent / name).read_text("utf-8") == render(), f"run: {command}"


def test_the_generated_file_states_every_default(load):
    assert load(render_yaml()) == Config()
    assert all(f"\n    {name}: " in render_yaml() for name in Config.get_parameter_specs())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        PARAMETERS,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  # Größe\n\n"),
        f"---\n{CLEAN}...\n",
        CLEAN.replace("10.0", "10"),
        CLEAN.replace("10.0", "1e1"),
        CLEAN.replace("3", "3.0"),
        CLEAN.replace("true", "True"),
        CLEAN.replace("true", "yes"),
        CLEAN + "    method: Network\n",
        CLEAN + "    use_sim_time: true\n    qos_overrides:\n      /eyes: {publisher: {depth: 5}}\n",
        CLEAN + "    qos_overrides./eyes.publisher.depth: 5\n",
        make_section("'/**'"),
        make_section("eye_detector"),
        make_section("/cabin/eye_detector"),
        make_section("/**/eye_detector"),
        make_section("renamed"),
        "cabin:\n" + "".join(f"  {line}\n" for line in make_section("eye_detector").splitlines()),
        make_section("/**", "max_faces: 3") + make_section("/**", "mirrored: true\nno_image_warning_s: 10.0"),
        make_section("/**", "max_faces: 5") + make_section("eye_detector"),
        make_section("usb_cam", "framerate: 30.0\nmax_faces: 9") + make_section("eye_detector"),
        make_section("usb_cam", "framerate: 30.0") + make_section("renamed"),
        make_section("usb_cam", "framerate: 30.0") + CLEAN,
        make_section("usb_cam", "framerate: 30.0\nmirrored: false") + CLEAN,
    ],
)
def test_files_as_people_write_them_mean_the_same(load, content):
    assert load(content) == EXPECTED


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "/**:\n  ros__parameters:\n"])
def test_a_file_without_parameters_gives_the_defaults(load, content):
    assert load(content) == Config()


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            CLEAN.replace("max_faces", "max_face"),
            "line 3: unknown parameter 'max_face'; did you mean max_faces",
        ),
        (CLEAN.replace("max_faces", "Max_Faces"), "did you mean max_faces"),
        (
            make_section("usb_cam", "framerate: 1") + make_section("renamed", "max_face: 3\n" + PARAMETERS),
            "max_face'",
        ),
        (make_section("usb_cam", "framerate: 30.0"), "unknown parameter 'framerate'"),
        (
            make_section("usb_cam", "framerate: 30.0") + make_section("lidar", "rpm: 5"),
            "no parameters for eye_detector",
        ),
        (CLEAN.replace("3", "0"), "line 3: max_faces must be from 1 to 256, not 0"),
        (CLEAN.replace("3", ""), "line 3: max_faces must be a whole number"),
        (CLEAN.replace("10.0", "10,5"), "line 5: no_image_warning_s must be a number, not '10,5'"),
        (CLEAN.replace("10.0", "2027-13-01"), "line 5: cannot read the value '2027-13-01'"),
        (CLEAN.replace("ros__", "ros_"), "line 3: 'max_faces' must be indented under `ros__parameters:`"),
        (CLEAN.replace("    ", "  "), "line 3: 'max_faces' must be indented under"),
        (CLEAN.replace("    ", "\t"), "line 3: .*not tabs"),
        (CLEAN.replace("max_faces: ", "max_faces:\xa0"), "line 4: .*no-break space"),
        ("max_faces:3", "line 1: .*a space after the colon"),
        ("- max_faces", "line 1: expected `name: value`"),
        ("a: &a [1]\nb: [*a, *a]", "line 2: .*aliases"),
        ("network_dir: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ((CLEAN + "# Größe").encode("latin-1"), "not UTF-8"),
        (make_section("/front/eye_detector") + make_section("/rear/eye_detector"), "several detectors"),
        pytest.param("[\n" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "bytes at most", id="large"),
    ],
)
def test_an_invalid_file_gets_a_message_that_names_the_cause(load, content, expected_message):
    with pytest.raises(ConfigError, match=f"params.yaml: .*{expected_message}"):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        load_config(tmp_path / "absent.yaml")


@pytest.mark.ros
@pytest.mark.parametrize("path", sorted(CONFIG_DIR.glob("*.yaml")), ids=lambda path: path.name)
def test_ros_reads_a_shipped_file_the_same_way(path):
    import rclpy

    context = rclpy.Context()
    rclpy.init(args=["--ros-args", "--params-file", str(path)], context=context)
    try:
        node = rclpy.create_node(
            "eye_detector",
            namespace="cabin",
            context=context,
            automatically_declare_parameters_from_overrides=True,
        )
        values = {name: entry.value for name, entry in node.get_parameters_by_prefix("").items()}
        node.destroy_node()
    finally:
        context.shutdown()

    expected = yaml.safe_load(path.read_text("utf-8"))["/**"]["ros__parameters"]
    parameters = {name: value for name, value in values.items() if not is_ros_parameter(name)}
    assert parameters.keys() == expected.keys()
    assert Config().updated(parameters) == load_config(path)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("eye_distance_m", "6e-2", 0.06),
        ("max_faces", "3", 3),
        ("mirrored", "true", True),
        ("network_dir", "1e3", "1e3"),
        ("driver_region", "[0, 0, .5, 1]", [0, 0, 0.5, 1]),
    ],
)
def test_an_override_is_parsed_like_a_value_in_a_file(name, text, expected):
    assert parse_value(name, text) == expected
