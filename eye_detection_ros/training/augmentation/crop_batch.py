"""A batch of crops with their labels. Each augmentation updates both."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eye_detection_ros.detection.networks.crop_geometry import CropGeometry
from eye_detection_ros.training.augmentation.transforms import BatchRandom, CropTransform, ramp, rotate
from eye_detection_ros.training.datasets.records import (
    FaceTable,
    TrainingDataset,
    compute_centers,
    compute_gaps,
)

_MUTABLE_FIELDS = ("gray", "landmarks", "editable", "closed", "hidden", "gaze", "gaze_weight")


@dataclass
class CropBatch:
    """Pixel fields have shape (n, rows, columns), and labels (n, eyes) with one or two eyes per crop."""

    dataset: TrainingDataset
    image_index: Tensor
    placement: Tensor
    """Shape (n, 4, 1, 1): the face's origin and axis in its source image."""
    is_eye_crop: Tensor
    pixel_size: Tensor
    """Side of a crop pixel in IOD."""
    u: Tensor
    """Face coordinate x of each pixel."""
    v: Tensor
    gray: Tensor
    landmarks: Tensor
    editable: Tensor
    """Whether the eye is open and its eyelids are labelled, so that it can be warped."""
    closed: Tensor
    hidden: Tensor
    gaze: Tensor
    gaze_weight: Tensor

    @classmethod
    def sample(
        cls, dataset: TrainingDataset, faces: FaceTable, transform: CropTransform, geometry: CropGeometry
    ) -> "CropBatch":
        device = faces.image_index.device
        x = (torch.arange(geometry.width, device=device) - geometry.origin_x) / geometry.px_per_unit
        y = (torch.arange(geometry.height, device=device) - geometry.origin_y) / geometry.px_per_unit
        u, v = transform.to_face(x[None, :], y[:, None])
        batch = cls(
            dataset=dataset,
            image_index=faces.image_index,
            placement=_get_placement(faces),
            is_eye_crop=faces.is_eye_crop[:, None, None],
            pixel_size=transform.scale_y / geometry.px_per_unit,
            u=u,
            v=v,
            gray=u,
            landmarks=faces.landmarks.clone(),
            editable=(faces.lid_weight > 0) & (faces.closed == 0) & (faces.hidden == 0),
            closed=faces.closed.clone(),
            hidden=faces.hidden.clone(),
            gaze=faces.gaze.clone(),
            gaze_weight=faces.gaze_weight.clone(),
        )
        batch.gray = batch.sample_source(u, v)
        return batch

    @property
    def random(self) -> BatchRandom:
        return BatchRandom(len(self.image_index), self.image_index.device)

    @property
    def eyes(self) -> range:
        return range(self.landmarks.shape[1])

    def apply_to_fraction(self, fraction: float, augment: Callable[["CropBatch"], None]) -> None:
        """Apply `augment` to a random `fraction` of the samples."""
        count = len(self.image_index)
        self.apply(torch.randperm(count, device=self.image_index.device)[: round(fraction * count)], augment)

    def apply_exclusively(self, *choices: tuple[float, Callable[["CropBatch"], None]]) -> None:
        """Apply each augmentation to its fraction of the samples, and at most one to any sample.

        Warps need this, because each resamples the source image and would undo an earlier one.
        """
        count, start = len(self.image_index), 0
        rows = torch.randperm(count, device=self.image_index.device)
        for fraction, augment in choices:
            end = start + round(fraction * count)
            self.apply(rows[start:end], augment)
            start = end

    def apply(self, rows: Tensor, augment: Callable[["CropBatch"], None]) -> None:
        if len(rows):
            tensors = {name: value[rows] for name, value in vars(self).items() if isinstance(value, Tensor)}
            subset = CropBatch(self.dataset, **tensors)
            augment(subset)
            for name in _MUTABLE_FIELDS:
                getattr(self, name)[rows] = getattr(subset, name)

    def to_image(self, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        origin_x, origin_y, axis_x, axis_y = self.placement.unbind(1)
        x, y = rotate(u, v, axis_x, axis_y)
        return x + origin_x, y + origin_y

    def sample_source(self, u: Tensor, v: Tensor) -> Tensor:
        """Return the unaugmented source image at the face coordinates `u`, `v`."""
        step_px = self.placement[:, 2:].norm(dim=1) * self.pixel_size
        return self.dataset.images.sample(self.image_index, *self.to_image(u, v), step_px)

    def compute_image_mask(self, softness: float) -> Tensor:
        """Return 1 inside the source image, falling to 0 at its edge over `softness` times its width."""
        x, y = self.to_image(self.u, self.v)
        width, height = self.dataset.images.get_sizes(self.image_index)
        margin = torch.minimum(torch.minimum(x, width - 1 - x), torch.minimum(y, height - 1 - y))
        return ramp(margin / width - softness / 2, softness)

    def with_faces(self, faces: FaceTable) -> "CropBatch":
        """Return a shallow copy whose source images are those of `faces`."""
        return replace(self, image_index=faces.image_index, placement=_get_placement(faces))

    def sample_texture(self, min_scale_px: float, max_scale_px: float) -> Tensor:
        """Return a patch of a background image, at a random scale in its pixels per IOD."""
        random, images = self.random, self.dataset.images
        image_index = self.dataset.sample_background_indices(random.count)
        width, height = images.get_sizes(image_index)
        scale_px, angle = random.log_uniform(min_scale_px, max_scale_px), random.normal(1.0)
        x, y = rotate(self.u, self.v, scale_px * angle.cos(), scale_px * angle.sin())
        x, y = x + width * random.uniform(0.25, 0.75), y + height * random.uniform(0.25, 0.75)
        return images.sample(image_index, x, y, scale_px * self.pixel_size)

    def blend(self, value: Tensor, opacity: Tensor) -> None:
        self.gray = torch.addcmul(self.gray, value - self.gray, opacity)

    def get_landmark(self, eye: int, landmark: int) -> tuple[Tensor, Tensor]:
        return self.landmarks[:, eye, landmark, 0, None, None], self.landmarks[
            :, eye, landmark, 1, None, None
        ]

    def get_eye_center(self, eye: int) -> tuple[Tensor, Tensor]:
        center = compute_centers(self.landmarks[:, eye])
        return center[:, 0, None, None], center[:, 1, None, None]

    def compute_eye_mask(self, eye: int) -> Tensor:
        """Return 1 on the side of `eye`, fading to 0 across the nose. A single eye gets the whole crop."""
        centers = [self.get_eye_center(index)[0] for index in self.eyes]
        bridge = torch.stack(centers).mean(0)
        if len(centers) == 1:
            return torch.ones_like(bridge)
        return ramp((self.u - bridge) / (centers[eye] - bridge) - 0.15, 0.3)

    def compute_gaps(self) -> Tensor:
        return compute_gaps(self.landmarks)

    def compute_brightness(self) -> Tensor:
        return self.gray.mean((1, 2), keepdim=True)

    def mark_hidden(self, *, is_hidden: Tensor, is_ambiguous: Tensor) -> None:
        """Label eyes as hidden, and remove the `hidden` label of the ambiguous ones."""
        labels = torch.where(is_ambiguous & (self.hidden != 1), torch.nan, self.hidden)
        self.hidden = torch.where(is_hidden, 1.0, labels)


def _get_placement(faces: FaceTable) -> Tensor:
    return torch.cat([faces.origin, faces.axis], 1)[..., None, None]
