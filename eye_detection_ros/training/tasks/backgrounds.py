"""Sampling and augmentation that the proposal and face tasks share."""

import math

import torch
from torch import Tensor

from eye_detection_ros.training.augmentation import camera, occlusions
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import BatchRandom
from eye_detection_ros.training.datasets.records import FaceRecord, FaceTable, TrainingDataset

FACE_GROUP_WEIGHTS = {
    "web_faces": 0.27,
    "fairface": 0.08,
    "fairface_extra": 0.17,
    "muct": 0.09,
    "head_pose": 0.15,
    "masked_scenes": 0.07,
    "sunglasses": 0.04,
    "london": 0.005,
    "head_up": 0.06,
    "head_down": 0.04,
    "head_turned": 0.04,
    "user": 1.0,
}


def augment_scene(batch: CropBatch) -> None:
    """Augment whole-face crops. Negatives get the same effects, so that none of them indicates a face."""
    batch.apply_to_fraction(0.13, occlusions.truncate_at_image_edge)
    batch.apply_to_fraction(0.3, camera.change_background)
    batch.apply_to_fraction(0.06, occlusions.add_clear_glasses)
    batch.apply_to_fraction(0.07, occlusions.add_dark_glasses)
    batch.apply_to_fraction(0.06, occlusions.add_mask)
    batch.apply_to_fraction(0.08, occlusions.add_veil)
    batch.apply_to_fraction(0.11, occlusions.add_fringe)
    batch.apply_to_fraction(0.1, occlusions.cover_lower_face)
    batch.apply_to_fraction(0.16, occlusions.cover_with_object)
    batch.apply_to_fraction(0.03, occlusions.add_glare)
    batch.apply_to_fraction(0.22, camera.cast_shadow)
    batch.apply_to_fraction(0.11, camera.add_side_light)
    batch.apply_to_fraction(0.25, camera.add_uneven_light)
    batch.apply_to_fraction(0.08, camera.add_backlight)
    batch.apply_to_fraction(0.04, occlusions.cover_with_bottle)
    batch.apply_to_fraction(0.12, camera.simulate_infrared_lamp)
    batch.apply_to_fraction(0.04, camera.add_projector_dots)
    batch.apply_to_fraction(0.04, camera.overexpose)
    camera.simulate_camera(batch, heavy_blur_fraction=0.08, heavy_noise_fraction=0.02)


class BackgroundSampler:
    """Samples positions in images without faces, as `FaceTable` rows without labels."""

    def __init__(self, dataset: TrainingDataset) -> None:
        self._dataset = dataset
        self._blank = FaceTable.from_records([FaceRecord(0, 0j, 1 + 0j)], dataset.background_indices.device)

    def create_faces(self, image_index: Tensor, origin: Tensor, axis: Tensor) -> FaceTable:
        faces = self._blank[torch.zeros_like(image_index)]
        faces.image_index, faces.origin, faces.axis = image_index, origin, axis
        return faces

    def sample(self, count: int) -> FaceTable:
        random = BatchRandom(count, self._dataset.background_indices.device)
        image_index = self._dataset.sample_background_indices(count)
        width, height = self._dataset.images.get_sizes(image_index)
        origin = torch.cat([width * random.uniform(0.05, 0.95), height * random.uniform(0.05, 0.95)], 2)
        angle = torch.where(random.bernoulli(0.5), random.normal(0.2), random.uniform(-math.pi, math.pi))
        axis = torch.cat([angle.cos(), angle.sin()], 2) * random.log_uniform(8, 200)
        return self.create_faces(image_index, origin[:, 0], axis[:, 0])
