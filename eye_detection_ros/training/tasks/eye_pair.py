"""Training task of the eye-pair classifier: the state of both eyes, with the brows and cheeks as context."""

from dataclasses import replace
from functools import partial

import torch

from eye_detection_ros.detection.networks.crop_geometry import EYE_PAIR
from eye_detection_ros.training.augmentation import camera, compositing, eyes, lids, occlusions
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.expression import contract_eye_muscles
from eye_detection_ros.training.augmentation.transforms import BatchRandom, CropTransform
from eye_detection_ros.training.datasets.records import FaceTable, TrainingDataset
from eye_detection_ros.training.networks import Network
from eye_detection_ros.training.tasks.losses import (
    Losses,
    compute_cross_entropy,
    compute_labelled_mean,
    compute_weighted_mean,
)

# The classifier only sees faces on which the eye network is uncertain, so hard cases dominate.
_GROUP_WEIGHTS = {
    "web_faces": 0.14,
    "fairface": 0.07,
    "fairface_extra": 0.08,
    "muct": 0.12,
    "london": 0.005,
    "head_pose": 0.05,
    "sunglasses": 0.02,
    "masked_scenes": 0.005,
    "closed_faces": 0.18,
    "narrow_faces": 0.06,
    "labelled_open": 0.23,
    "labelled_hidden": 0.04,
    "head_down": 0.03,
    "user": 1.0,
}
_DONOR_GROUP_WEIGHTS = {
    "nir_eyes": 0.4,
    "visible_eyes": 0.1,
    "closed_faces": 0.2,
    "closed_slits": 0.1,
    "labelled_open": 0.1,
    "web_faces": 0.1,
    "user": 1.0,
}


class EyePairTask:
    def __init__(self, dataset: TrainingDataset) -> None:
        self._dataset = dataset
        self._weights = dataset.compute_sampling_weights(_GROUP_WEIGHTS) * ~dataset.faces.is_eye_crop
        self._donor_weights = dataset.compute_sampling_weights(_DONOR_GROUP_WEIGHTS)

    def sample_batch(self, count: int) -> tuple[CropBatch, FaceTable, CropTransform]:
        """Return augmented crops. A face's `position_weight` is 0 if its crop misses the eyes."""
        random = BatchRandom(count, self._weights.device)
        faces = self._dataset.sample_faces(self._weights, count)
        is_missed = random.bernoulli(0.015)
        jitter = torch.where(random.bernoulli(0.7), 0.5, 1.2)
        transform = CropTransform.mirror_randomly(
            random,
            x=random.normal(0.05) * jitter + is_missed * random.normal(0.4),
            y=random.normal(0.045) * jitter + is_missed * random.uniform(0.5, 1.4),
            angle=random.normal(0.06) * jitter,
            scale=random.normal(0.06).exp(),
            stretch=random.normal(0.05).exp(),
        )
        batch = CropBatch.sample(self._dataset, faces, transform, EYE_PAIR)
        batch.mark_hidden(is_hidden=is_missed[:, 0], is_ambiguous=is_missed[:, 0])
        batch.apply_exclusively(
            (0.04, eyes.shift_gaze_sideways),
            (0.08, eyes.shift_gaze_down),
            (
                0.14,
                partial(compositing.transplant_eyes, donor_weights=self._donor_weights, both_fraction=0.7),
            ),
            (0.08, lids.narrow_lids),
            (0.12, lids.close_lids),
            (0.06, lids.close_one_lid),
        )
        batch.apply_to_fraction(0.08, eyes.simulate_infrared_iris)
        batch.apply_to_fraction(0.06, eyes.add_eyeliner)
        batch.apply_to_fraction(0.15, contract_eye_muscles)
        batch.apply_to_fraction(0.06, eyes.shade_socket)
        batch.apply_to_fraction(0.1, occlusions.add_clear_glasses)
        batch.apply_to_fraction(0.03, occlusions.add_dark_glasses)
        batch.apply_to_fraction(0.04, occlusions.add_fringe)
        batch.apply_to_fraction(0.02, occlusions.add_mask)
        batch.apply_to_fraction(0.015, occlusions.add_veil)
        batch.apply_to_fraction(0.1, occlusions.cover_with_object)
        batch.apply_to_fraction(0.03, occlusions.cover_with_patch)
        batch.apply_to_fraction(0.05, occlusions.cover_with_card)
        batch.apply_to_fraction(0.09, occlusions.add_glare)
        camera.vary_eye_lighting(batch)
        camera.simulate_camera(batch, heavy_blur_fraction=0.04, heavy_noise_fraction=0.1)
        return batch, replace(faces, position_weight=(~is_missed).flatten().float()), transform

    def __call__(self, network: Network, count: int) -> Losses:
        batch, faces, transform = self.sample_batch(count)
        outputs = network(batch.gray)
        closed, hidden, gaps = (
            torch.where(transform.mirrored[:, 0], pair.flip(1), pair)
            for pair in (outputs[:, 0:2], outputs[:, 2:4], outputs[:, 5:7])
        )
        is_visible = batch.hidden != 1
        gap_errors = (gaps - batch.compute_gaps() / transform.scale_y[:, 0]).abs()
        return {
            # A hidden eye counts as not closed, so that one which is narrowly missed raises no alarm.
            "closed": 3.0
            * compute_labelled_mean(compute_cross_entropy, closed, batch.closed.where(is_visible, 0.0)),
            "hidden": 2.0 * compute_labelled_mean(compute_cross_entropy, hidden, batch.hidden),
            # An auxiliary loss, through which every open eye teaches the network about eyelids.
            "gap": 15 * compute_weighted_mean(gap_errors, faces.lid_weight * is_visible),
        }
