"""Driver state, warnings, events and the driver services."""

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from eye_detection_ros.msg import DriverState, DriverWarning, EyeEvent


def test_state_and_warning_continue_without_images_and_follow_the_services(
    start_node, probe, face_image, add_noise
):
    node, camera = start_node(driver_state_rate_hz=20, forward_mode="manual"), probe.create_camera()
    states = probe.subscribe(DriverState, "eyes/driver_state", qos_profile_sensor_data)
    warnings = probe.subscribe(DriverWarning, "eyes/warning")

    def publish_until(condition):
        camera.publish_until(lambda: add_noise(face_image), condition)

    def is_unavailable():
        expected = (DriverWarning.LEVEL_UNAVAILABLE, DriverWarning.CAUSE_NO_IMAGES)
        return warnings and (warnings[-1].level, warnings[-1].cause) == expected

    probe.wait_until(lambda: len(states) >= 3 and is_unavailable())
    assert {state.visibility for state in states} == {DriverState.VISIBILITY_NO_IMAGES}
    response = probe.call_service(Trigger, "eye_detector/set_forward")
    assert not response.success
    assert "no_images" in response.message

    assert node.set_parameters(image_timeout_s=30).successful
    publish_until(lambda: states[-1].visibility == DriverState.VISIBILITY_VISIBLE)
    assert states[-1].attention == DriverState.ATTENTION_UNCALIBRATED
    publish_until(lambda: "not calibrated" in node.get_diagnostics()["message"])
    assert node.get_diagnostics()["level"] == ord(DiagnosticStatus.WARN)
    publish_until(lambda: probe.call_service(Trigger, "eye_detector/set_forward").success)
    assert node.get_parameter("forward_known")
    publish_until(lambda: states[-1].attention == DriverState.ATTENTION_ATTENTIVE)
    publish_until(lambda: warnings[-1].level == DriverWarning.LEVEL_NONE and warnings[-1].gaze_zone == "road")
    publish_until(lambda: node.get_diagnostics()["forward_calibration"] == 1)
    assert "not calibrated" not in node.get_diagnostics()["message"]
    assert states[-1].header.frame_id == warnings[-1].header.frame_id == "camera_optical"

    assert node.set_parameters(image_timeout_s=0.5).successful
    probe.wait_until(lambda: states[-1].visibility == DriverState.VISIBILITY_NO_IMAGES and is_unavailable())
    assert states[-1].attention != DriverState.ATTENTION_ATTENTIVE
    assert node.set_parameters(image_timeout_s=30).successful
    probe.wait_until(lambda: states[-1].face_id)
    assert probe.call_service(Trigger, "eye_detector/reset_driver").success
    probe.wait_until(lambda: not states[-1].face_id)


def test_deactivation_ends_an_alarm_and_reports_unavailable(start_node, probe, face_image, add_noise):
    node = start_node(forward_known=True, forward_yaw_deg=80, long_glance_s=0.3)
    events = probe.subscribe(EyeEvent, "eyes/events")
    warnings = probe.subscribe(DriverWarning, "eyes/warning")

    def get_alarms():
        return [event for event in events if event.kind != EyeEvent.EYE_CONTACT]

    probe.create_camera().publish_until(lambda: add_noise(face_image), lambda: get_alarms() and warnings)
    first = get_alarms()[0]
    assert (first.kind, first.ongoing, first.header.frame_id) == (
        EyeEvent.LONG_GLANCE,
        True,
        "camera_optical",
    )
    assert node.change_state("deactivate")
    probe.wait_until(lambda: not get_alarms()[-1].ongoing)
    assert {event.id for event in get_alarms()} == {first.id}
    probe.wait_until(lambda: warnings[-1].level == DriverWarning.LEVEL_UNAVAILABLE)


def test_driver_monitoring_false_publishes_no_state_or_warning(start_node, probe, face_image):
    node = start_node(driver_monitoring=False, driver_state_rate_hz=50)
    states = probe.subscribe(DriverState, "eyes/driver_state")
    warnings = probe.subscribe(DriverWarning, "eyes/warning")
    camera = probe.create_camera()
    eyes = camera.connect(face_image)
    camera.publish_until(face_image, lambda: len(eyes) > 10)
    response = probe.call_service(Trigger, "eye_detector/set_forward")
    assert not response.success
    assert "driver_monitoring" in response.message
    assert states == warnings == []
    assert node.set_parameters(driver_monitoring=True).successful
    probe.wait_until(lambda: states and warnings)


def test_driver_state_follows_simulated_time(start_node, probe, face_image, program):
    node = start_node("-r", "/clock:=clock", use_sim_time=True, program=program)
    states, camera = probe.subscribe(DriverState, "eyes/driver_state"), probe.create_camera()
    camera.publish_until(face_image, lambda: "/clock" in node.get_diagnostics()["message"])
    assert not states

    clock_publisher = probe.node.create_publisher(Clock, "clock", 10)
    now = Clock()

    def advance_clock():
        now.clock.sec += 1
        clock_publisher.publish(now)

    probe.wait_until(
        lambda: len(states) >= 5 and states[-1].visibility == DriverState.VISIBILITY_NO_IMAGES,
        on_tick=advance_clock,
    )
    assert all(0 < state.header.stamp.sec <= now.clock.sec for state in states)
    assert len({state.header.stamp.sec for state in states}) == len(states)

    assert node.set_parameters(use_sim_time=False).successful
    probe.wait_until(lambda: states[-1].header.stamp.sec > 10**9)
