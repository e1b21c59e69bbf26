"""The peer of `eye-detect run`: a plain script around MediaPipe. Takes an input and a JSON Lines file."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2

from benchmarks import footage
from benchmarks.peer import MediaPipePeer, decode_to_rgb, get_iris_centers, message_to_rgb, to_rgb
from eye_detection_ros.imaging.frame import Pixels


def main() -> None:
    source, output = map(Path, sys.argv[1:])
    cv2.setNumThreads(1)
    peer, still = MediaPipePeer(), source.is_dir() and not (source / "metadata.yaml").exists()
    with output.open("w", encoding="utf-8") as lines:
        for image in _read_stills(source) if still else _read_stream(source):
            faces = [get_iris_centers(mesh, image) for mesh in peer.compute_meshes(image, still=still)]
            print(json.dumps({"faces": faces}), file=lines)


def _read_stills(directory: Path) -> Iterator[Pixels]:
    return (decode_to_rgb(path.read_bytes()) for path in sorted(directory.iterdir()))


def _read_stream(source: Path) -> Iterator[Pixels]:
    if source.is_file():
        yield from map(to_rgb, footage.read_frames(source))
        return
    from rosbags.highlevel import AnyReader

    with AnyReader([source]) as reader:
        for connection, _, data in reader.messages():
            yield message_to_rgb(reader.deserialize(data, connection.msgtype))


if __name__ == "__main__":
    main()
