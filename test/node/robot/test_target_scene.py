"""Three people in front of an RGB-D camera, through the node as a process."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import PointStamped

from eye_detection_ros.msg import EyeEvent, FaceArray

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[3]
WIDTH = 640
HEIGHT = 240
FOCAL_LENGTH_PX = 600.0
RATE_HZ = 15
WALL_MM = 4000
HEAD_RADIUS_PX = 100


class Person(NamedTuple):
    x_px: float
    distance_m: float
    eye_distance_m: float

    @property
    def position_m(self):
        return (self.x_px - (WIDTH - 1) / 2) * self.distance_m / FOCAL_LENGTH_PX, 0.0, self.distance_m


PEOPLE = {"A": Person(110, 1.1, 0.07), "B": Person(320, 0.8, 0.055), "C": Person(530, 1.0, 0.063)}
# Duration in seconds, who is present, who makes eye contact, and the successive targets.
SCRIPT = [
    (1.5, "A", "A", "A"),
    (2.0, "AB", "AB", "A"),  # B is nearer, but A keeps eye contact.
    (2.5, "AB", "B", "AB"),
    (1.5, "ABC", "BC", "B"),  # C arrives.
    (2.5, "AC", "C", "C"),  # B leaves.
]


def render_scene(portrait, portrait_eyes, present, looking):
    """Return a gray image and a depth image. A person who makes no eye contact has both eyes covered."""
    image = np.full((HEIGHT, WIDTH), 120, np.uint8)
    depth_mm = np.full((HEIGHT, WIDTH), WALL_MM, np.uint16)
    for name in present:
        person = PEOPLE[name]
        source = cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY)
        for x, y in () if name in looking else portrait_eyes:
            cv2.ellipse(source, (round(x), round(y)), (18, 13), 0, 0, 360, 15, cv2.FILLED, cv2.LINE_AA)
        scale = FOCAL_LENGTH_PX * person.eye_distance_m / person.distance_m / math.dist(*portrait_eyes)
        shift = np.array([person.x_px, (HEIGHT - 1) / 2]) - scale * np.mean(portrait_eyes, axis=0)
        columns = slice(round(person.x_px - HEAD_RADIUS_PX), round(person.x_px + HEAD_RADIUS_PX))
        image[:, columns] = cv2.warpAffine(source, np.c_[scale * np.eye(2), shift], (WIDTH, HEIGHT))[
            :, columns
        ]
        depth_mm[:, columns] = round(1000 * person.distance_m)
    return image, depth_mm


def identify_person(x_px):
    return min(PEOPLE, key=lambda name: abs(PEOPLE[name].x_px - x_px))


def to_nanoseconds(stamp):
    return stamp.sec * 10**9 + stamp.nanosec


def test_the_target_changes_only_when_eye_contact_moves_or_its_person_leaves(
    start_node, probe, portrait, portrait_eyes, create_calibrated_camera
):
    # The wide angle makes the scene independent of where exactly the portrait looks.
    start_node("--params-file", ROOT / "config/robot.yaml", eye_contact_angle_deg=30.0)
    eyes = probe.subscribe(FaceArray, "eyes")
    events = probe.subscribe(EyeEvent, "eyes/events")
    targets = probe.subscribe(PointStamped, "eyes/target")
    depth_camera = probe.create_camera("depth").wait_for_subscriber()
    camera = create_calibrated_camera(WIDTH, HEIGHT, FOCAL_LENGTH_PX)
    rng = np.random.default_rng(0)

    def publish_frame(image, depth_mm):
        stamp_ns = camera.stamp_ns + 10**9 // RATE_HZ
        noisy_depth_mm = rng.normal(depth_mm, 5) * (rng.random(depth_mm.shape) > 0.25)
        depth_camera.publish(
            depth_camera.build_message(noisy_depth_mm.astype(np.uint16), encoding="16UC1"), stamp_ns
        )
        return camera.publish(cv2.add(image, rng.integers(0, 4, image.shape, np.uint8)), stamp_ns)

    # The first target proves that every topic is connected.
    first_images = render_scene(portrait, portrait_eyes, "A", "A")
    probe.wait_until(lambda: eyes and targets, on_tick=lambda: publish_frame(*first_images))
    phase_starts_ns = []
    for duration_s, present, looking, _ in SCRIPT:
        images = render_scene(portrait, portrait_eyes, present, looking)
        phase_starts_ns.append(camera.stamp_ns + 1)
        for _ in range(round(duration_s * RATE_HZ)):
            publish_frame(*images)
            probe.wait_until(lambda: to_nanoseconds(eyes[-1].header.stamp) == camera.stamp_ns)
    probe.wait_until(lambda: to_nanoseconds(targets[-1].header.stamp) == camera.stamp_ns)

    phases = itertools.pairwise([*phase_starts_ns, math.inf])
    for (start_ns, end_ns), (*_, expected_names) in zip(phases, SCRIPT, strict=True):
        points = [entry.point for entry in targets if start_ns <= to_nanoseconds(entry.header.stamp) < end_ns]
        names = [identify_person(FOCAL_LENGTH_PX * point.x / point.z + WIDTH / 2) for point in points]
        assert "".join(name for name, _ in itertools.groupby(names)) == expected_names
        assert math.dist((points[-1].x, points[-1].y, points[-1].z), PEOPLE[names[-1]].position_m) < 0.02
    names_by_id = {
        face.id: identify_person(face.right_eye.center.x) for entry in eyes for face in entry.faces
    }
    contacts = [
        (names_by_id[event.face_id], event.ongoing) for event in events if event.kind == EyeEvent.EYE_CONTACT
    ]
    assert contacts[-4:] == [("B", True), ("A", False), ("C", True), ("B", False)]
