"""Image files, as independent still images or as the frames of a stream."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from eye_detection_ros.config import Config
from eye_detection_ros.errors import ImageError
from eye_detection_ros.imaging.compressed import read_image
from eye_detection_ros.recordings.recording import Playback, RecordedFrame, Recording, Selection


@dataclass(frozen=True)
class Images(Recording):
    """Image files from one directory. With `fps` they are a stream; otherwise a time range is ignored."""

    @property
    def is_stream(self) -> bool:
        return self.fps is not None

    def play(self, config: Config, selection: Selection, *, color: bool = False) -> Playback[RecordedFrame]:
        stamps_ns = dict.fromkeys(self.files, 0)
        if self.fps is not None:
            stamps_ns = {
                path: stamp_ns
                for index, path in enumerate(self.files)
                if selection.start_ns <= (stamp_ns := round(index * 1e9 / self.fps)) < selection.end_ns
            }
        source = self.files[0].name if len(self.files) == 1 else self.files[0].parent.name
        return Playback(_read_frames(source, stamps_ns, config, color), (source,), len(stamps_ns), self.fps)


def _read_frames(
    source: str, stamps_ns: dict[Path, int], config: Config, color: bool
) -> Generator[RecordedFrame, None, list[str]]:
    for index, (path, stamp_ns) in enumerate(stamps_ns.items()):
        try:
            frame, message = read_image(path, max_pixels=config.max_image_pixels, color=color), ""
        except ImageError as error:
            frame, message = None, str(error)
        yield RecordedFrame(source, index, stamp_ns, stamp_ns, frame, message, path.name)
    return []
