"""Synthetic RGB-D scenes with exact 3D labels: a ray-cast head, and a depth sensor's noise and holes."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from eye_detection_ros import Box, Eye, EyeState, Face, HeadPose, Lids, Point
from eye_detection_ros.geometry import Camera
from eye_detection_ros.geometry.camera import Pinhole

Array = NDArray[Any]

# Ellipsoids as center and semi-axes, in meters from the midpoint between the pupils, with the camera's axes
# for a head that faces it. The skin around the eyes is about 7 mm in front of the pupils.
_HEAD = ((0.0, 0.01, 0.079), (0.078, 0.115, 0.095))
_NOSE = ((0.0, 0.03, -0.005), (0.014, 0.03, 0.026))
_LENS_SEMI_AXES_M = (0.027, 0.02, 0.002)
_LENS_OFFSET_M = -0.022
# The ray-cast region around the head. Beyond it the depth image shows only the wall.
_RENDER_RADIUS_M = 0.16
# A stereo sensor's error grows with the square of the distance: 4 mm at 1 m, and 36 mm at 3 m.
NOISE_AT_1_M = 0.004
_HOLE_SIZE_PX = 4


def build_camera(width: int, height: int) -> Camera:
    """Return a pinhole camera with a horizontal field of view of 70 degrees, as RGB-D cameras have."""
    focal_length_px = width / 2 / math.tan(math.radians(35))
    return Camera(width, height, Pinhole(focal_length_px, focal_length_px, (width - 1) / 2, (height - 1) / 2))


def project_point(camera: Camera, point_m: Array) -> Point:
    assert camera.raw
    x, y, z = point_m.tolist()
    return Point(camera.raw.cx + camera.raw.fx * x / z, camera.raw.cy + camera.raw.fy * y / z)


@dataclass(frozen=True)
class Head:
    position_m: Array
    """Midpoint between the pupils, in the optical frame."""
    eye_distance_m: float = 0.063
    yaw_rad: float = 0.0
    pitch_rad: float = 0.0
    has_glasses: bool = False

    @property
    def rotation(self) -> Array:
        """From the head's axes to the optical frame. The angles are relative to the line of sight."""
        direction = self.position_m / np.linalg.norm(self.position_m)
        line_of_sight = np.cross([0.0, 0.0, 1.0], direction) / np.sinc(math.acos(direction[2]) / math.pi)
        rotation: Array = np.eye(3)
        for vector in (line_of_sight, (0.0, self.yaw_rad, 0.0), (-self.pitch_rad, 0.0, 0.0)):
            rotation = rotation @ cv2.Rodrigues(np.array(vector))[0]
        return rotation

    @property
    def pupils_m(self) -> tuple[Array, Array]:
        """The right and the left pupil."""
        offset = self.rotation[:, 0] * self.eye_distance_m / 2
        return self.position_m - offset, self.position_m + offset


def build_face(camera: Camera, head: Head, rng: np.random.Generator | None = None) -> Face:
    """Return the detection of `head`. `rng` adds errors: 2% of the eye distance, and 5 degrees of yaw."""
    centers = np.array([project_point(camera, pupil) for pupil in head.pupils_m])
    distance_px = math.dist(*centers)
    yaw_rad = head.yaw_rad
    if rng:
        centers += rng.normal(0, 0.02 * distance_px, centers.shape)
        yaw_rad += rng.normal(0, math.radians(5))
    right, left = (
        Eye(
            center,
            Box.from_center(center, 1, 1),
            EyeState.OPEN,
            1.0,
            1.0,
            Lids(center, center, center, center),
        )
        for center in map(Point._make, centers.tolist())
    )
    box = Box.from_center(project_point(camera, head.position_m), 2.2 * distance_px, 2.2 * distance_px)
    return Face(1, box, 1.0, right, left, HeadPose(yaw_rad, head.pitch_rad, 0.0))


def render_depth(
    camera: Camera,
    head: Head,
    rng: np.random.Generator,
    *,
    wall_offset_m: float = 1.0,
    hole_fraction: float = 0.25,
    noise_size_px: int = 1,
) -> Array:
    """Return the `uint16` depth image, in millimeters, of `head` in front of a wall.

    Depth edges are blurred, which gives flying pixels. Half of each lens of glasses returns nothing, and the
    rest returns the lens or a reflection.

    Args:
        wall_offset_m: Distance from the pupils to the wall.
        hole_fraction: Fraction of the pixels without a measurement, in blocks of 4x4.
        noise_size_px: Side of the blocks of pixels that share one noise value.
    """
    assert camera.raw
    fx, fy, cx, cy, _ = camera.raw
    z_m = float(head.position_m[2])
    wall_m = z_m + wall_offset_m
    x, y = project_point(camera, head.position_m)
    radius_px = fx * _RENDER_RADIUS_M / z_m
    rows = slice(max(0, round(y - radius_px)), min(camera.height, round(y + radius_px)))
    columns = slice(max(0, round(x - radius_px)), min(camera.width, round(x + radius_px)))
    v, u = np.mgrid[rows, columns]
    rays = np.dstack([(u - cx) / fx, (v - cy) / fy, np.ones(u.shape)]) @ head.rotation
    origin = -head.position_m @ head.rotation

    region = np.full(u.shape, wall_m)
    for center, semi_axes in (_HEAD, _NOSE):
        region = np.fmin(region, _intersect_ellipsoid(origin - center, rays, semi_axes))
    region = cv2.blur(region, (3, 3))
    for side in (-1, 1) if head.has_glasses else ():
        center = (side * head.eye_distance_m / 2, 0.0, _LENS_OFFSET_M)
        lens = _intersect_ellipsoid(origin - center, rays, _LENS_SEMI_AXES_M)
        returns = lens * rng.choice([0.0, 1.0, 1.3], u.shape, p=[0.5, 0.3, 0.2])
        region = np.where(np.isnan(lens), region, returns)

    def expand_blocks(values: Array, size_px: int) -> Array:
        return np.asarray(values[(v - rows.start) // size_px, (u - columns.start) // size_px])

    region += expand_blocks(rng.standard_normal(u.shape), noise_size_px) * NOISE_AT_1_M * region**2
    region[expand_blocks(rng.random(u.shape), _HOLE_SIZE_PX) < hole_fraction] = 0
    depth_mm = np.full((camera.height, camera.width), round(1000 * wall_m), np.uint16)
    depth_mm[rows, columns] = np.rint(1000 * region)
    return depth_mm


def _intersect_ellipsoid(origin: Array, rays: Array, semi_axes: tuple[float, float, float]) -> Array:
    """Return the ray parameter of each first intersection with an ellipsoid at the origin, or NaN."""
    origin, rays = origin / semi_axes, rays / semi_axes
    a, b, c = np.einsum("ijk,ijk->ij", rays, rays), rays @ origin, origin @ origin - 1
    with np.errstate(invalid="ignore"):
        parameters: Array = (-b - np.sqrt(b * b - a * c)) / a
    return parameters
