"""The overlay of the annotated image as a `foxglove_msgs/ImageAnnotations` message."""

from functools import cache
from typing import Any

from rosbags.typesys import get_types_from_msg
from rosbags.typesys.store import Typestore

from eye_detection_ros.imaging.annotate import Color, Overlay
from eye_detection_ros.results import Point

IMAGE_ANNOTATIONS = "foxglove_msgs/msg/ImageAnnotations"

# The wire layouts, as in https://github.com/foxglove/foxglove-sdk/tree/main/schemas.
_STAMP = "builtin_interfaces/Time timestamp"
_METADATA = "KeyValuePair[] metadata"
_FIELDS_BY_TYPE = {
    "Point2": "float64 x, float64 y",
    "Color": "float64 r, float64 g, float64 b, float64 a",
    "KeyValuePair": "string key, string value",
    "CircleAnnotation": f"{_STAMP}, Point2 position, float64 diameter, float64 thickness, Color fill_color, "
    f"Color outline_color, {_METADATA}",
    "PointsAnnotation": f"{_STAMP}, uint8 type, Point2[] points, Color outline_color, "
    f"Color[] outline_colors, Color fill_color, float64 thickness, {_METADATA}",
    "TextAnnotation": f"{_STAMP}, Point2 position, string text, float64 font_size, Color text_color, "
    f"Color background_color, {_METADATA}",
    "ImageAnnotations": f"{_STAMP}, CircleAnnotation[] circles, PointsAnnotation[] points, "
    f"TextAnnotation[] texts, {_METADATA}",
}
_LINE_LOOP = 2
_LINE_STRIP = 3
# Foxglove's origin is the corner of the first pixel, and this package's is its center.
_PIXEL_CENTER_OFFSET = 0.5


class AnnotationFactory:
    """Registers Foxglove's types in `store`, and builds their messages."""

    def __init__(self, store: Typestore) -> None:
        self._classes: dict[str, Any] = {}
        for name, fields in _FIELDS_BY_TYPE.items():
            type_name = f"foxglove_msgs/msg/{name}"
            store.register(get_types_from_msg(fields.replace(", ", "\n"), type_name))
            self._classes[name] = store.types[type_name]
        self._transparent = self._classes["Color"](0.0, 0.0, 0.0, 0.0)
        self._get_color = cache(self._build_color)

    def build_annotations(self, overlay: Overlay, stamp: Any) -> Any:
        """Return `overlay` as a message. `stamp` is the image's, by which Foxglove synchronizes the two."""
        classes, get_color = self._classes, self._get_color
        circles = [
            classes["CircleAnnotation"](
                timestamp=stamp,
                position=self._build_point(circle.center),
                diameter=2.0 * circle.radius_px,
                thickness=1.0,
                fill_color=get_color(circle.color) if circle.is_filled else self._transparent,
                outline_color=get_color(circle.color),
                metadata=[],
            )
            for circle in overlay.circles
        ]
        lines = [
            classes["PointsAnnotation"](
                timestamp=stamp,
                type=_LINE_LOOP if line.is_closed else _LINE_STRIP,
                points=[self._build_point(point) for point in line.points],
                outline_color=get_color(line.color),
                outline_colors=[],
                fill_color=self._transparent,
                thickness=float(line.thickness_px),
                metadata=[],
            )
            for line in overlay.lines
        ]
        texts = [
            classes["TextAnnotation"](
                timestamp=stamp,
                position=self._build_point(text.position),
                text=text.text,
                font_size=text.height_px,
                text_color=get_color(text.color),
                background_color=get_color(text.background_color),
                metadata=[],
            )
            for text in overlay.texts
        ]
        return classes["ImageAnnotations"](
            timestamp=stamp, circles=circles, points=lines, texts=texts, metadata=[]
        )

    def _build_point(self, point: Point) -> Any:
        return self._classes["Point2"](point[0] + _PIXEL_CENTER_OFFSET, point[1] + _PIXEL_CENTER_OFFSET)

    def _build_color(self, color: Color) -> Any:
        blue, green, red = color
        return self._classes["Color"](red / 255, green / 255, blue / 255, 1.0)
