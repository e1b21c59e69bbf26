"""Real footage at any size and with any number of faces, as a camera would deliver it."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np

from benchmarks import footage
from eye_detection_ros.imaging.frame import Pixels

QVGA = (320, 240)
VGA = (640, 480)
HD = (1280, 720)
FULL_HD = (1920, 1080)
UHD = (3840, 2160)

_TALKING_CLIPS = ("grid_bbaf2n.mpg", "grid_lrwp9a.mpg", "grid_sbia1a.mpg", "grid_swiz3n.mpg")
_STILL_SUBJECTS = ("downcast eyes", "narrow eyes", "closed eyes", "sunglasses")
_STILL_COUNT = 10
# A still's height as a fraction of the frame's, which gives its face about the size of a driver's.
_STILL_HEIGHT = 0.5
_SWAY_AMPLITUDE = 0.015
_SWAY_PERIOD_FRAMES = 90
_JPEG_QUALITY = 80
_MAX_SOURCE_FRAMES = 480
_NOISE_SIGMA = 2
_NOISE_MEAN = 16
_NOISE_ROW_OFFSETS = 97


@dataclass(frozen=True)
class Stream:
    """A kind of camera stream."""

    size: tuple[int, int] = VGA
    faces: int = 1
    """0, 1, or an even number of talking heads in a mosaic of two rows."""
    jpeg: bool = False
    subject: str = ""
    """For one face: empty for talking heads, `a lively head`, or one of the swaying `_STILL_SUBJECTS`."""

    def __str__(self) -> str:
        content = self.subject or {0: "no face", 1: "1 face"}.get(self.faces, f"{self.faces} faces")
        return f"{self.size[0]}x{self.size[1]}{' JPEG' if self.jpeg else ''}, {content}"

    @property
    def segment_count(self) -> int:
        """The number of separate recordings, each of another person."""
        if self.subject in _STILL_SUBJECTS:
            return _STILL_COUNT
        return len(_TALKING_CLIPS) if self.faces == 1 and not self.subject else 1

    def generate_frames(self, data_dir: Path, frame_count: int, segment: int = 0) -> Iterator[Pixels]:
        """Yield BGR frames with added sensor noise, which enlarging the source would otherwise remove."""
        width, height = self.size
        noise = np.empty((height + _NOISE_ROW_OFFSETS, width, 3), np.uint8)
        cv2.setRNGSeed(0)
        cv2.randn(noise, np.full(3, _NOISE_MEAN), np.full(3, _NOISE_SIGMA))
        for index, image in enumerate(islice(self._render_images(data_dir, segment), frame_count)):
            top = index * 37 % _NOISE_ROW_OFFSETS
            yield cv2.addWeighted(image, 1, noise[top : top + height], 1, -_NOISE_MEAN)

    def _render_images(self, data_dir: Path, segment: int) -> Iterator[Pixels]:
        width, height = self.size
        if self.subject in _STILL_SUBJECTS:
            yield from _sway_still(_read_still(data_dir, self.subject, segment), width, height)
        elif self.faces < 2:
            name = (
                "long_closure.mp4"
                if self.subject
                else _TALKING_CLIPS[segment]
                if self.faces
                else "no_face.mp4"
            )
            yield from (_fit_image(image, width, height) for image in _loop_clip(data_dir, name))
        else:
            column_count = self.faces // 2
            clips = [_loop_clip(data_dir, name) for name in islice(cycle(_TALKING_CLIPS), self.faces)]
            for images in zip(*clips, strict=True):
                tiles = [_fit_image(image, width // column_count, height // 2) for image in images]
                yield np.vstack([np.hstack(tiles[:column_count]), np.hstack(tiles[column_count:])])


def to_jpeg(image: Pixels) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _loop_clip(data_dir: Path, name: str) -> Iterator[Pixels]:
    """Play a clip forwards and backwards without end."""
    frames = list(islice(footage.read_frames(data_dir / "test" / "video" / name), _MAX_SOURCE_FRAMES))
    return cycle(frames + frames[-2:0:-1])


def _read_still(data_dir: Path, subject: str, index: int) -> Pixels:
    """Return the image at `index` among those whose label matches `subject`."""
    if subject == "sunglasses":
        with ZipFile(data_dir / "train" / "sunglasses.zip") as archive:
            names = sorted(name for name in archive.namelist() if "straight_neutral_sunglasses" in name)
            data = archive.read(names[index])
    else:
        directory = data_dir / "test" / "narrow_eyes"
        with (directory / "labels.csv").open(encoding="utf-8") as labels:
            rows = [
                row
                for row in csv.DictReader(labels)
                if subject.split()[0] in (row["note"], row["right_state"])
            ]
        data = (directory / rows[index]["image"]).read_bytes()
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))


def _sway_still(image: Pixels, width: int, height: int) -> Iterator[Pixels]:
    # The sunglasses images show head and shoulders, and the others are tight crops.
    scale = height / image.shape[0] * (_STILL_HEIGHT if image.shape[0] == image.shape[1] else 1)
    for index in count():
        phase = math.tau * index / _SWAY_PERIOD_FRAMES
        x = (width - scale * image.shape[1]) / 2 + _SWAY_AMPLITUDE * width * math.sin(phase)
        y = (height - scale * image.shape[0]) / 2 + _SWAY_AMPLITUDE * height * math.sin(2 * phase) / 2
        matrix = np.array([[scale, 0, x], [0, scale, y]])
        yield cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def _fit_image(image: Pixels, width: int, height: int) -> Pixels:
    """Scale `image` to fit, center it, and replicate its border."""
    scale = min(width / image.shape[1], height / image.shape[0])
    inner_width, inner_height = round(image.shape[1] * scale), round(image.shape[0] * scale)
    left, top = (width - inner_width) // 2, (height - inner_height) // 2
    margins = top, height - inner_height - top, left, width - inner_width - left
    return cv2.copyMakeBorder(cv2.resize(image, (inner_width, inner_height)), *margins, cv2.BORDER_REPLICATE)
