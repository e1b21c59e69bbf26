"""Compares the two published methods with their papers' results: the tables and figures of docs/papers.md."""

import argparse
from pathlib import Path

import cv2

from benchmarks import report
from benchmarks.accuracy.trial import Samples
from benchmarks.papers import figures, sensitivity, tables
from benchmarks.papers.contact_sheet import write_contact_sheets
from benchmarks.papers.groups import build_groups
from benchmarks.papers.scoring import build_locators, detect_cases, score_cases
from benchmarks.peer import MediaPipePeer
from eye_detection_ros import Config, EyeDetectionError, EyeDetector
from eye_detection_ros.cli import options
from eye_detection_ros.detection.classical.haar import HaarFaceDetector
from eye_detection_ros.detection.interfaces import FaceBox
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.training.datasets.corpus import read_corpus_set

DEFAULT_PARTS = ("accuracy", "network", "steps", "groups", "svm", "sensitivity", "stages")


class NetworkFaceDetector:
    """Adapts `face_finder: network` to the `FaceDetector` protocol."""

    def __init__(self, config: Config) -> None:
        self._detector = EyeDetector(config.updated({"method": "edge_pca", "face_finder": "network"}))

    def model_hashes(self) -> dict[str, str]:
        return self._detector.model_hashes()

    def find(self, frame: Frame) -> list[FaceBox]:
        return [FaceBox(face.box, face.confidence) for face in self._detector.detect(frame)]


def run_benchmark(arguments: argparse.Namespace, config: Config) -> None:
    parts, train_directory = set(arguments.parts), arguments.data / "train"
    samples = Samples(arguments.data, held_out=arguments.held_out, limit=arguments.limit)
    locators, detector = build_locators(config), HaarFaceDetector(config)
    peer = MediaPipePeer() if parts & {"groups", "time"} and not arguments.no_peer else None
    needs_scores = parts & {"accuracy", "groups"} or arguments.contact_sheets
    cases = (
        detect_cases(detector, samples.read_portraits()) if needs_scores or parts & {"steps", "time"} else []
    )
    scores = {
        variant: score_cases(locator.locate, cases if needs_scores else [])
        for variant, locator in locators.items()
    }
    blocks, plots = {}, {}
    if arguments.contact_sheets:
        for variant, locator in locators.items():
            if locator.literal:
                write_contact_sheets(locator, scores[variant], arguments.contact_sheets)
    if "accuracy" in parts:
        blocks["published"] = tables.format_published_table(scores)
        blocks["accuracy"] = tables.format_accuracy_table(scores)
        plots["success"] = figures.plot_success_curves(scores)
    if "network" in parts:
        network_cases = detect_cases(NetworkFaceDetector(config), samples.read_portraits())
        blocks["network"] = tables.format_accuracy_table(
            {variant: score_cases(locator.locate, network_cases) for variant, locator in locators.items()}
        )
    if "steps" in parts:
        blocks["steps"] = tables.format_steps_table(locators, cases)
    if "groups" in parts:
        groups = build_groups(samples, read_corpus_set(train_directory, "head_pose"), cases, detector, peer)
        blocks["groups"] = tables.format_groups_table(locators, groups, scores)
    if "time" in parts:
        table = tables.format_time_table(locators, cases, config, peer)
        blocks["papers-time"] = f"{table}\n\n{report.describe_hardware()}"
    if "svm" in parts:
        blocks["svm"] = sensitivity.format_svm_table(train_directory, config, limit=arguments.limit)
    if "sensitivity" in parts:
        plots["svm"] = sensitivity.plot_sensitivity(train_directory, config, limit=arguments.limit)
    if "stages" in parts:
        plots |= figures.plot_stages(locators, detector)
    report.publish_blocks(blocks, arguments.page)
    if arguments.page:
        for name, figure in plots.items():
            figures.save_figure(figure, arguments.page.parent / "images" / f"papers_{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark papers", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains train/ and test/")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=(*DEFAULT_PARTS, "time"),
        default=DEFAULT_PARTS,
        help="default: all but time",
    )
    parser.add_argument(
        "--held-out", action="store_true", help="use held-out training subjects in place of BioID"
    )
    parser.add_argument("--limit", type=int, help="the maximum number of images for each metric")
    parser.add_argument(
        "--no-peer", action="store_true", help="omit MediaPipe, and the groups that it labels"
    )
    parser.add_argument("--page", type=Path, help="also write the tables and figures into this Markdown page")
    parser.add_argument(
        "--contact-sheets",
        type=Path,
        metavar="DIRECTORY",
        help="write 200 literal results of each method here",
    )
    options.add_config_arguments(parser)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    try:
        run_benchmark(arguments, options.build_config(arguments))
    except EyeDetectionError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
