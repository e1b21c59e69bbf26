"""The figures of docs/papers.md. The only face in them is NASA's public-domain portrait of Eileen Collins."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage.data import astronaut

from benchmarks.papers.scoring import compute_success_percent
from benchmarks.papers.tables import Locators, Scores
from eye_detection_ros import Box
from eye_detection_ros.detection.classical import edge_pca, edges, vf_svm
from eye_detection_ros.detection.classical.locator import ClassicalEyeLocator
from eye_detection_ros.detection.classical.model_file import get_model_path
from eye_detection_ros.detection.classical.windows import PatchTransform
from eye_detection_ros.detection.interfaces import FaceDetector
from eye_detection_ros.imaging.frame import Frame, Pixels

_COLORS = {"edge_pca": "tab:blue", "vf_svm": "tab:orange"}
_PUBLISHED_POINTS = ((0.10, 0.25), (81.7, 97.4))


class _ScaledFace:
    """The face region of one locator, with methods that draw that locator's results on it."""

    def __init__(self, locator: ClassicalEyeLocator, frame: Frame, face: Box) -> None:
        self._locator, self._frame, self._face = locator, frame, face
        self.region, size = locator.choices.get_face_region(face), locator.choices.zone.face_size
        self._transform = PatchTransform.from_box(self.region, *size)
        self.gray = self._transform.crop_frame(frame, *size)

    def draw_scores(self, axes: Any, title: str) -> None:
        _draw_image(axes, title, self.gray)
        for left in (False, True):
            positions, scores = self._locator.score_windows(self._frame, self.region, left=left)
            axes.scatter(
                *(positions * self.gray.shape[::-1] - 0.5).T, c=scores, s=5, marker="s", linewidths=0
            )

    def draw_result(self, axes: Any, title: str) -> None:
        _draw_image(axes, title, self.gray)
        transform = self._transform
        for center, region in self._locator.locate(self._frame, self._face):
            size = region.width / transform.step_x, region.height / transform.step_y
            axes.add_patch(Rectangle(transform.to_patch(region[:2]), *size, fill=False, color="lime"))
            axes.plot(*transform.to_patch(center), "r+")


def save_figure(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90, metadata={"Software": None})


def plot_success_curves(scores: Scores) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    thresholds = np.linspace(0, 0.3, 121).tolist()
    for (method, recipe), scores_by_case in scores.items():
        rates = [compute_success_percent(scores_by_case.values(), threshold) for threshold in thresholds]
        style = "-" if recipe == "improved" else "--"
        axes.plot(thresholds, rates, style, color=_COLORS[method], label=f"{method}, {recipe}")
    axes.plot(*_PUBLISHED_POINTS, "k*", label="Asteriadis et al., as published")
    axes.set(
        xlabel="Worse eye's error, in inter-ocular distances",
        ylabel="Images within the error, %",
        xlim=(0, 0.3),
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def plot_stages(locators: Locators, detector: FaceDetector) -> dict[str, Figure]:
    """Return a figure of each method's intermediate results, by method name."""
    frame = Frame(cv2.cvtColor(astronaut(), cv2.COLOR_RGB2GRAY))  # type: ignore[no-untyped-call, unused-ignore]
    face = detector.find(frame)[0].box
    return {"edge_pca": _plot_edge_pca(locators, frame, face), "vf_svm": _plot_vf_svm(locators, frame, face)}


def _plot_edge_pca(locators: Locators, frame: Frame, face: Box) -> Figure:
    figure = Figure((11, 6.4), layout="constrained")
    panels = iter(figure.subplots(2, 6).ravel())
    literal, improved = (
        _ScaledFace(locators["edge_pca", recipe], frame, face) for recipe in ("literal", "improved")
    )
    choices = locators["edge_pca", "literal"].choices
    lengths, angles = edge_pca.compute_literal_maps(literal.gray, choices)
    _draw_image(next(panels), "Face at 150x90", literal.gray)
    _draw_image(
        next(panels), "Strong edges", edges.detect_edges(literal.gray, edges.STRONG_THRESHOLDS, choices)
    )
    _draw_image(next(panels), "Length map", lengths)
    _draw_image(next(panels), "Angle map", angles, "twilight")
    with np.load(get_model_path("edge_pca", "")) as shipped:
        _draw_image(next(panels), "Shipped model eye", shipped["literal_model_eye_image"])
    literal.draw_scores(next(panels), "Equation 2:\nyellow is nearest")
    _draw_image(next(panels), "Weak edges", edges.detect_edges(literal.gray, edges.WEAK_THRESHOLDS, choices))
    literal.draw_result(next(panels), "Literal result")
    maps = edges.compute_improved_maps(improved.gray)
    _draw_image(next(panels), "Improved: edge proximity", maps[0])
    _draw_image(next(panels), "Improved: proximity times\nthe angle's sine", maps[2], "coolwarm")
    improved.draw_scores(next(panels), "Improved: scores")
    improved.draw_result(next(panels), "Improved result")
    return figure


def _plot_vf_svm(locators: Locators, frame: Frame, face: Box) -> Figure:
    figure = Figure((11, 5), layout="constrained")
    for panels, recipe in zip(figure.subplots(2, 5), ("literal", "improved"), strict=True):
        locator = locators["vf_svm", recipe]
        scaled_face, zone, literal = _ScaledFace(locator, frame, face), locator.choices.zone, locator.literal
        _draw_image(panels[0], f"{recipe.capitalize()}: search region", scaled_face.gray)
        halves = []
        for left in (False, True):
            panels[0].add_patch(Rectangle(zone.get_origin(left=left), *zone.size, fill=False, color="lime"))
            half = vf_svm.extract_zone(frame, scaled_face.region, zone, left=left, literal=literal)
            halves.append(half[:, ::-1] if left and not literal else half)
        _draw_image(
            panels[1], "Variance image", vf_svm.compute_variance_image(np.hstack(halves), literal=literal)
        )
        _draw_image(panels[2], "Variance filter", locator.arrays[f"{recipe}_filter"])
        scaled_face.draw_scores(panels[3], "Candidates, by SVM margin")
        scaled_face.draw_result(panels[4], "Result")
    return figure


def _draw_image(axes: Any, title: str, image: Pixels, colormap: str = "gray") -> None:
    axes.imshow(image, cmap=colormap, interpolation="nearest")
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()
