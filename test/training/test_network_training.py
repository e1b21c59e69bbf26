"""Training at toy sizes, and its agreement with inference."""

import hashlib
import math
import shutil

import numpy as np
import pytest
import torch

from eye_detection_ros import Config, EyeDetector
from eye_detection_ros.cli.main import main
from eye_detection_ros.detection.networks.face_proposal import normalize_contrast
from eye_detection_ros.detection.networks.model import ROLES, SHIPPED_DIR, Model, get_model_path
from eye_detection_ros.training import recipe
from eye_detection_ros.training.datasets import teacher_labels
from eye_detection_ros.training.datasets.corpus import read_corpus_set
from eye_detection_ros.training.datasets.image_store import ImageStore
from eye_detection_ros.training.datasets.records import FaceRecord, FaceTable, TrainingDataset
from eye_detection_ros.training.datasets.user_dataset import load_user_dataset
from eye_detection_ros.training.export import export_network, import_network
from eye_detection_ros.training.networks import ARCHITECTURES, Network
from eye_detection_ros.training.relabelling import relabel_faces
from eye_detection_ros.training.trainer import Schedule, fit_network

CPU = torch.device("cpu")


@pytest.mark.parametrize("role", ROLES)
def test_inference_computes_what_pytorch_trained(gray, tmp_path, role):
    architecture, path = ARCHITECTURES[role], get_model_path(str(tmp_path), role)
    geometry = architecture.crop
    crop = np.ascontiguousarray(
        gray[80:, 190:][: geometry.height, : geometry.width] if geometry else gray[:64, :64]
    )
    network = Network(architecture, batch_norm=True)
    torch.nn.init.normal_(network.head.weight)
    # Gives the batch normalization non-trivial statistics to fold.
    network(255 * torch.rand(8, *crop.shape))
    export_network(network.eval(), path)
    model = Model(str(tmp_path), role)
    if geometry:
        actual = np.array(model.run_on_crops(crop))
    else:
        actual = model.run(normalize_contrast(crop)[None, None]).transpose(0, 2, 3, 1)
    for trained in (network, import_network(path)):
        expected = trained(torch.from_numpy(crop)[None].float()).detach().numpy()
        assert actual == pytest.approx(expected, abs=5e-3)


@pytest.fixture
def format_1_directory(tmp_path):
    """A `network_dir` with release 0.1.0's outputs and checksums, whose pupils are 0.05 IOD too low."""
    directory = shutil.copytree(SHIPPED_DIR, tmp_path / "format_1")
    for role, output_count in (("aligner", 8), ("eye", 13), ("large_eye", 13)):
        path = directory / f"{role}.onnx"
        network = import_network(path)
        head, network.head = network.head, torch.nn.Linear(network.head.in_features, output_count)
        network.head.load_state_dict(
            {name: value[:output_count] for name, value in head.state_dict().items()}
        )
        if role != "aligner":
            network.head.bias.data[9] += 0.05
        export_network(network, path)
        body = path.read_bytes()[: -len(f"{role} 1 ") - 64]
        path.write_bytes(body + f"{role} 1 {hashlib.sha256(body).hexdigest()}".encode())
    return str(directory)


def test_a_release_0_1_0_network_dir_is_used_and_gets_its_missing_outputs_from_the_shipped_networks(
    gray, format_1_directory
):
    (expected,) = EyeDetector().detect(gray)
    detector = EyeDetector(Config(network_dir=format_1_directory))
    (face,) = detector.detect(gray)
    assert face.right_eye.center.y == pytest.approx(expected.right_eye.center.y + 0.05 * 43, abs=0.3)
    assert (*face.gaze, *face.nose_tip) == pytest.approx((*expected.gaze, *expected.nose_tip), abs=1e-3)
    assert detector.model_hashes()["shipped/eye.onnx"] == EyeDetector().model_hashes()["eye.onnx"]


@pytest.mark.parametrize(
    ("published", "gap", "expected"),
    [(1, 0.06, 1), (1, 0.12, math.nan), (0, 0.03, math.nan), (0, 0.06, 0)],
    ids=["thick lashes", "clearly open", "ambiguous slit", "narrow"],
)
def test_relabelling_never_labels_a_published_closed_eye_open(gray, published, gap, expected):
    def predict_open_eye(crops):
        landmarks = [-0.225, 0, 0.225, 0, 0, -gap / 2, 0, gap / 2, 0, 0]
        return torch.tensor([*landmarks, 0, -9, -9]).expand(len(crops), -1)

    record = FaceRecord(0, 225 + 100j, 43 + 0j, closed=np.array([published, math.nan]), is_eye_crop=True)
    dataset = TrainingDataset(
        ImageStore([gray], CPU), FaceTable.from_records([record], CPU), {}, torch.tensor([0])
    )
    relabel_faces(dataset, predict_open_eye, override_states=True)
    assert dataset.faces.closed[0, 0].item() == pytest.approx(expected, nan_ok=True)
    assert len(dataset.groups["closed_slits"]) == (expected == 1)


def test_relabelling_keeps_a_wink_that_the_user_labelled(write_labels):
    dataset = load_user_dataset(write_labels(right_state="closed", left_state="open"), Config(), CPU)
    relabel_faces(dataset, import_network(get_model_path("", "large_eye")), override_states=False)
    assert dataset.faces.closed.tolist() == [[1, 0]]


@pytest.mark.slow
def test_interrupted_training_resumes_to_the_same_weights(tmp_path):
    crops, call_counts = 255 * torch.rand(2, 64, 64), []

    def train(checkpoint_name, interrupted_call=None):
        def compute_losses(network, _count):
            call_counts[-1] += 1
            if call_counts[-1] == interrupted_call:
                raise KeyboardInterrupt
            return {"size": network(crops).square().mean()}

        call_counts.append(0)
        network = import_network(get_model_path("", "finder"))
        fit_network(network, compute_losses, Schedule(5, 2, 1e-3), "toy", tmp_path / checkpoint_name)
        return torch.nn.utils.parameters_to_vector(network.parameters())

    with pytest.raises(KeyboardInterrupt):
        train("resumed.pt", interrupted_call=3)
    assert torch.equal(train("resumed.pt"), train("uninterrupted.pt"))
    assert call_counts == [3, 3, 5]


@pytest.mark.slow
def test_fine_tuning_moves_the_pupils_towards_the_labels(gray, portrait_eyes, write_labels, tmp_path, capsys):
    labels = write_labels([(x, y + 2) for x, y in portrait_eyes], state="open")
    arguments = ["train", str(labels), "--output", str(tmp_path / "tuned"), "--effort", "0.01"]
    assert main(arguments) == 0
    (before,) = EyeDetector().detect(gray)
    (after,) = EyeDetector(Config(network_dir=str(tmp_path / "tuned"))).detect(gray)
    assert after.right_eye.center.y > before.right_eye.center.y + 0.3
    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.slow
def test_fine_tuning_a_release_0_1_0_network_dir_moves_the_gaze_towards_the_labels(
    gray, write_labels, format_1_directory, tmp_path
):
    (before,) = EyeDetector().detect(gray)
    yaw_deg, pitch_deg = map(math.degrees, before.gaze)
    labels = write_labels(gaze_yaw_deg=yaw_deg, gaze_pitch_deg=pitch_deg - 20)
    output = str(shutil.copytree(SHIPPED_DIR, tmp_path / "tuned"))
    options = [
        "--effort",
        "0.01",
        "--roles",
        "eye",
        "--overwrite",
        "--set",
        f"network_dir={format_1_directory}",
    ]
    assert main(["train", str(labels), "--output", output, *options]) == 0
    (after,) = EyeDetector(Config(network_dir=output)).detect(gray)
    assert math.degrees(after.gaze.pitch_rad) < pitch_deg - 2
    assert math.degrees(after.gaze.yaw_rad) == pytest.approx(yaw_deg, abs=4)


def test_from_scratch_is_rejected_for_a_users_labels(write_labels, tmp_path, capsys):
    assert main(["train", str(write_labels()), "--output", str(tmp_path / "out"), "--from-scratch"]) != 0
    assert "--from-scratch" in capsys.readouterr().err


def test_no_subject_is_in_two_splits_and_500_backgrounds_are_test_data(data_dir):
    for name in ("muct", "head_pose", "sunglasses"):
        pairs = {
            (image.rows[0]["subject"], image.split) for image in read_corpus_set(data_dir / "train", name)
        }
        assert len(pairs) == len(dict(pairs))
        assert set(dict(pairs).values()) == {"train", "held_out"}
    assert [image.split for image in read_corpus_set(data_dir / "train", "no_faces")].count("test") == 500


def test_every_web_face_state_has_an_image_and_its_winks_are_held_out(data_dir):
    images = [
        image for image in read_corpus_set(data_dir / "train", "web_faces") if "left_state" in image.rows[0]
    ]
    assert len(images) == 667
    splits = {(image.rows[0]["right_state"], image.rows[0]["left_state"], image.split) for image in images}
    assert {("open", "closed", "held_out"), ("closed", "closed", "train")} <= splits
    assert not {("open", "closed", "train"), ("closed", "open", "train")} & splits


@pytest.mark.slow
@pytest.mark.parametrize("from_scratch", [False, True])
def test_the_recipe_is_deterministic(data_dir, tmp_path, from_scratch):
    """The teachers need their own environment, so one frontal face stands in for their labels."""
    eye = np.zeros((21, 3))
    eye[:18, 0], eye[1:8, 1], eye[10:17, 1] = np.tile(np.linspace(-17, 17, 9), 2), -7, 5
    face = np.stack([eye + np.array([72, 68, 0]), eye * [-1, 1, 1] + [152, 68, 0]])
    for set_name in (*teacher_labels.FACE_SETS, teacher_labels.FAIRFACE_EXTRA_SET):
        names = [image.name for image in read_corpus_set(data_dir / "train", "fairface")] * (
            set_name == "fairface"
        )
        zeros = np.zeros((len(names), 2))
        teacher_labels.TeacherLabels(
            np.array(names),
            zeros[:, 0].astype(int),
            np.tile(face, (len(names), 1, 1, 1)),
            zeros,
            zeros,
            zeros[:, 0],
            zeros,
        ).save(tmp_path, set_name)
    options = recipe.TrainingOptions(
        initial_directory="",
        output_directory=tmp_path / "out",
        device=CPU,
        effort=1e-7,
        from_scratch=from_scratch,
    )
    hashes = []
    for _ in range(2):
        recipe.train_on_corpus(data_dir / "train", tmp_path, tmp_path, options, stride=400)
        hashes.append(EyeDetector(Config(network_dir=str(options.output_directory))).model_hashes())
        # The second run reads the cached dataset.
        for checkpoint in options.output_directory.glob("checkpoints/*-seed*"):
            checkpoint.unlink()
    shipped = EyeDetector().model_hashes()
    # Training must not leave denormal numbers flushed to zero.
    assert math.ldexp(1.0, -1022) / 4 > 0
    assert hashes[0] == hashes[1]
    assert hashes[0]["eye.onnx"] != shipped["eye.onnx"]
    assert (hashes[0]["finder.onnx"] != shipped["finder.onnx"]) == from_scratch
