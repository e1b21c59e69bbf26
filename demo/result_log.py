"""Prints each result, and keeps an annotated image."""

from eye_detection_ros import Eye, Face
from eye_detection_ros.imaging.frame import Pixels


class ResultLog:
    def __init__(self) -> None:
        self.frame_count = 0
        self.face_frame_count = 0
        self.image: Pixels | None = None
        """The last annotated image with a face, or the last one if none had a face."""
        self._has_face = False

    def add_faces(self, faces: list[Face]) -> None:
        self.frame_count += 1
        self._has_face = bool(faces)
        self.face_frame_count += self._has_face
        lines = [
            f"face {face.id}  right {_format_eye(face.right_eye)}  left {_format_eye(face.left_eye)}"
            for face in faces
        ]
        for line in lines or ["no face"]:
            print(f"frame {self.frame_count:3}  {line}".rstrip(), flush=True)

    def add_image(self, image: Pixels) -> None:
        if self._has_face or not self.face_frame_count:
            self.image = image


def _format_eye(eye: Eye) -> str:
    return f"eye ({eye.center.x:6.1f}, {eye.center.y:6.1f}) {eye.state.value:6}"
