"""Each augmentation changes the pixels and the labels consistently."""

import math

import numpy as np
import pytest
import torch

from eye_detection_ros import Config
from eye_detection_ros.detection.networks.crop_geometry import EYE, EYE_PAIR, PUPIL, UPPER_LID
from eye_detection_ros.detection.networks.model import get_model_path
from eye_detection_ros.imaging.frame import Frame
from eye_detection_ros.training.augmentation import camera, compositing, eyes, lids, occlusions
from eye_detection_ros.training.augmentation.crop_batch import CropBatch
from eye_detection_ros.training.augmentation.transforms import BatchRandom, CropTransform
from eye_detection_ros.training.datasets.image_store import ImageStore
from eye_detection_ros.training.datasets.records import FaceRecord, FaceTable, TrainingDataset
from eye_detection_ros.training.datasets.user_dataset import load_user_dataset
from eye_detection_ros.training.export import import_network
from eye_detection_ros.training.relabelling import relabel_faces

CPU = torch.device("cpu")
BATCH_SIZE = 64


def create_dataset(image, record):
    return TrainingDataset(
        ImageStore([image], CPU), FaceTable.from_records([record], CPU), {}, torch.tensor([0])
    )


def create_identity(count, *, mirrored=False):
    one = torch.ones(count, 1, 1)
    return CropTransform(0 * one, 0 * one, 0 * one, -one if mirrored else one, one)


def compute_mean_near(batch, values, u, v, radius=0.05):
    mask = torch.hypot(batch.u - u, batch.v - v) < radius
    return (values * mask).sum((1, 2)) / mask.sum((1, 2))


@pytest.fixture
def batch(write_labels):
    """Identical crops of the portrait's two open eyes."""
    dataset = load_user_dataset(write_labels(state="open"), Config(), CPU)
    relabel_faces(dataset, import_network(get_model_path("", "large_eye")), override_states=False)
    faces = dataset.faces[torch.zeros(BATCH_SIZE, dtype=torch.long)]
    return CropBatch.sample(dataset, faces, create_identity(BATCH_SIZE), EYE_PAIR)


@pytest.mark.parametrize("mirrored", [False, True])
def test_training_samples_the_same_crop_as_inference(gray, mirrored):
    origin, axis = 203.3 + 100.2j, 42 + 9j
    dataset = create_dataset(gray, FaceRecord(0, origin, axis))
    (actual,) = CropBatch.sample(dataset, dataset.faces, create_identity(1, mirrored=mirrored), EYE).gray
    expected = Frame(gray).crop(EYE.to_image(origin, axis, mirrored=mirrored), EYE.width, EYE.height)
    assert np.abs(actual.numpy() - expected).mean() < 0.6


def test_the_gpu_sampler_agrees_with_the_cpu_sampler(gray):
    store = ImageStore([gray], CPU)
    x, y = torch.rand(2, 1, 30, 30) * 600 - 44
    layout = torch.tensor([[0, *gray.shape]])
    difference = store._sample_with_torch(layout, x, y) - store._sample_with_opencv(layout, x, y)
    assert difference.abs().mean() < 0.5


def test_a_transformed_label_lies_on_its_pixels():
    image = np.zeros((200, 200), np.uint8)
    image[89:92, 117:120] = 255
    dataset, random = create_dataset(image, FaceRecord(0, 100 + 100j, 60 + 0j)), BatchRandom(20, CPU)
    transform = CropTransform.mirror_randomly(
        random,
        x=random.uniform(-0.1, 0.1),
        y=random.uniform(-0.05, 0.05),
        angle=random.uniform(-0.2, 0.2),
        scale=random.uniform(0.9, 1.2),
        stretch=1.3,
    )
    transform.bend = random.uniform(-0.8, 0.8)
    crops = CropBatch.sample(
        dataset, dataset.faces[torch.zeros(20, dtype=torch.long)], transform, EYE_PAIR
    ).gray
    rows, columns = torch.meshgrid(torch.arange(EYE_PAIR.height), torch.arange(EYE_PAIR.width), indexing="ij")
    x, y = transform.to_crop(torch.tensor(18 / 60), torch.tensor(-10 / 60))
    for indices, label, origin_px in ((columns, x, EYE_PAIR.origin_x), (rows, y, EYE_PAIR.origin_y)):
        centroid_px = (crops * indices).sum((1, 2)) / crops.sum((1, 2))
        assert torch.allclose(centroid_px, origin_px + EYE_PAIR.px_per_unit * label.flatten(), atol=0.3)


def test_closed_lids_cover_the_pupil_where_the_label_is_closed(batch):
    pupil, before = batch.get_landmark(0, PUPIL), batch.gray
    pupil = pupil[0].clone(), pupil[1] - 0.02
    lids.close_lids(batch)
    is_closed = batch.closed[:, 0] == 1
    assert 20 < is_closed.sum() < 60
    assert batch.compute_gaps()[is_closed].max() < 0.027
    after = compute_mean_near(batch, batch.gray, *pupil)[is_closed].mean()
    assert after > 1.2 * compute_mean_near(batch, before, *pupil).mean()


def test_a_wink_covers_the_pupil_of_the_eye_that_is_labelled_closed(batch):
    pupils, before = (
        [[value.clone() for value in batch.get_landmark(eye, PUPIL)] for eye in batch.eyes],
        batch.gray,
    )
    lids.close_one_lid(batch)
    change = torch.stack([compute_mean_near(batch, batch.gray - before, *pupil) for pupil in pupils], 1)
    is_closed = batch.closed == 1
    assert is_closed.sum(1).max() == 1
    assert is_closed.sum(0).min() > 5
    assert change[is_closed].mean() > 15 > 2 * change[is_closed.flip(1)].mean().abs()


def test_narrowed_lids_hide_the_sclera_where_the_label_is_closed(batch):
    # Along a row through the eye, the iris and sclera have stronger gradients than an eyelid.
    u, v = batch.get_landmark(0, PUPIL)
    mask = (((batch.v - v).abs() < 0.07) & ((batch.u - u).abs() < 0.15))[..., 1:]
    before = (batch.gray.diff(dim=2).abs() * mask).sum((1, 2))
    lids.narrow_lids(batch)
    gradient_ratio = (batch.gray.diff(dim=2).abs() * mask).sum((1, 2)) / before
    is_closed, gaps = batch.closed[:, 0] == 1, batch.compute_gaps()[:, 0]
    assert 15 < is_closed.sum() < 50
    assert gaps[is_closed].max() < 0.03 < 0.05 < gaps[~is_closed].min()
    assert gradient_ratio[is_closed].mean() < 0.6 < gradient_ratio[~is_closed].mean()


def test_an_iris_moved_to_the_images_left_has_a_larger_gaze_yaw(batch):
    u, v = (value.clone() for value in batch.get_landmark(0, PUPIL))
    initial_yaw = batch.gaze[0, 0].item()
    eyes.shift_gaze_sideways(batch)
    left, right = (compute_mean_near(batch, batch.gray, u + offset, v, 0.03) for offset in (-0.09, 0.09))
    yaw_change = batch.gaze[:, 0] - initial_yaw
    assert (right - left)[yaw_change > 0.25].min() > 0 > (right - left)[yaw_change < -0.25].max()


def test_a_downward_gaze_lowers_the_upper_lid_and_leaves_the_eye_open(batch):
    u, v = (value.clone() for value in batch.get_landmark(0, UPPER_LID))
    initial_pitch, before = batch.gaze[0, 1].item(), batch.gray
    eyes.shift_gaze_down(batch)
    is_steep = batch.gaze[:, 1] - initial_pitch < -math.radians(20)
    assert is_steep.sum() > 10
    assert (batch.closed == 0).all()
    assert batch.compute_gaps().min() > 0.03
    assert compute_mean_near(batch, batch.gray - before, u, v + 0.01, 0.025)[is_steep].mean() > 15


def test_heavy_noise_makes_eyes_hidden_and_normal_noise_does_not(batch):
    batch.apply(
        torch.arange(32),
        lambda part: camera.simulate_camera(part, heavy_blur_fraction=0, heavy_noise_fraction=1),
    )
    batch.apply(
        torch.arange(32, 64),
        lambda part: camera.simulate_camera(part, heavy_blur_fraction=0, heavy_noise_fraction=0),
    )
    is_hidden = batch.hidden[:, 0] == 1
    assert is_hidden[:32].sum() > 10
    assert is_hidden[32:].sum() <= 1


def test_a_card_changes_every_eye_that_it_labels_hidden(batch):
    before = batch.gray
    occlusions.cover_with_card(batch)
    for eye in batch.eyes:
        change = compute_mean_near(batch, (batch.gray - before).abs(), *batch.get_landmark(eye, PUPIL), 0.02)
        assert (batch.hidden[:, eye] == 1).sum() > 10
        assert (change[batch.hidden[:, eye] == 1] > 0).all()
        assert (change[batch.hidden[:, eye] == 0] == 0).all()


def test_a_transplanted_eye_brings_its_label_and_leaves_the_other_eye_unchanged(batch):
    donor, before = batch.dataset.faces, batch.gray
    donor.closed[:] = 1
    donor.origin += 40
    compositing.transplant_eyes(batch, torch.ones(1), both_fraction=0.0)
    change = (batch.gray - before).abs()
    is_changed = torch.stack([change[..., :36].amax((1, 2)), change[..., -36:].amax((1, 2))], 1) > 1
    assert torch.equal(is_changed, batch.closed == 1)
    assert (is_changed.sum(1) == 1).all()
