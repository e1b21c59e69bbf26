"""Writes the teacher labels of the corpus. Sets that already have a label file are skipped."""

import argparse
from contextlib import closing
from pathlib import Path

from eye_detection_ros.training.datasets.corpus import read_corpus_set, read_image_files
from eye_detection_ros.training.datasets.teacher_labels import FACE_SETS, FAIRFACE_EXTRA_SET, get_labels_path
from eye_detection_ros.training.teachers.labelling import label_images
from eye_detection_ros.training.teachers.models import GazeTeacher, LandmarkTeacher
from eye_detection_ros.training.teachers.selection import select_fairface_images


def main() -> None:
    all_sets = (*FACE_SETS, FAIRFACE_EXTRA_SET)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the training zips")
    parser.add_argument("fairface", type=Path, help="directory of FairFace's training images")
    parser.add_argument("teachers", type=Path, help="directory of the teacher models")
    parser.add_argument("initial_networks", help="networks that select the FairFace images")
    parser.add_argument("labels", type=Path, help="output directory")
    parser.add_argument("--sets", nargs="+", choices=all_sets, default=all_sets, help="label only these sets")
    arguments = parser.parse_args()
    gaze_teacher = GazeTeacher(arguments.teachers)
    with closing(LandmarkTeacher(arguments.teachers)) as landmark_teacher:
        for set_name in arguments.sets:
            if get_labels_path(arguments.labels, set_name).exists():
                continue
            if set_name == FAIRFACE_EXTRA_SET:
                names = select_fairface_images(arguments.fairface, arguments.data, arguments.initial_networks)
                images = read_image_files(arguments.fairface, set_name, names)
            else:
                images = read_corpus_set(arguments.data, set_name)
            labels = label_images(images, landmark_teacher, gaze_teacher)
            labels.save(arguments.labels, set_name)
            print(f"{set_name}: labelled {len(labels.image_names)} faces in {len(images)} images", flush=True)


if __name__ == "__main__":
    main()
