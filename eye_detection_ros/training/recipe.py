"""The recipe that trains the shipped networks on the corpus."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from eye_detection_ros.detection.networks.aligner import Aligner
from eye_detection_ros.detection.networks.crop_geometry import GAZE_GAINS, GAZE_OFFSETS, HEAD_POSE_GAIN
from eye_detection_ros.detection.networks.model import ROLES, Model, get_model_path, read_model
from eye_detection_ros.files import write_atomically
from eye_detection_ros.training.datasets.corpus_dataset import load_corpus_dataset
from eye_detection_ros.training.datasets.image_store import ImageStore
from eye_detection_ros.training.datasets.records import FaceTable, TrainingDataset
from eye_detection_ros.training.export import export_network, import_network
from eye_detection_ros.training.networks import ARCHITECTURES, Network
from eye_detection_ros.training.relabelling import relabel_faces
from eye_detection_ros.training.tasks.aligner import AlignerTask, mine_false_proposals
from eye_detection_ros.training.tasks.eye import EyeTask
from eye_detection_ros.training.tasks.eye_pair import EyePairTask
from eye_detection_ros.training.tasks.finder import FinderTask
from eye_detection_ros.training.trainer import Schedule, Task, fit_network

# For one CPU core. The other roles are copied from the initial networks.
WARM_START_SCHEDULES = {
    "aligner": Schedule(8000, 256, 6e-4),
    "eye": Schedule(12000, 384, 6e-4),
    # With five times the steps, this network overfits the few real closed and narrow eyes.
    "eye_pair": Schedule(800, 128, 2.5e-4),
}
# For a GPU.
FROM_SCRATCH_SCHEDULES = {
    "finder": Schedule(4000, 2048, 4e-3),
    "aligner": Schedule(8000, 4096, 4e-3),
    "eye": Schedule(10000, 4096, 4e-3),
    "large_eye": Schedule(8000, 4096, 3e-3),
    "eye_pair": Schedule(12000, 1024, 2e-3),
}
# Regression on noisy labels biases the gaze towards its prior: the head's yaw, and a pitch of 0. These
# corrections were chosen on the validation set and the held-out `head_pose` subjects.
_YAW_GAIN_OFFSET = -0.12
_PITCH_SCALE = 1.15
_MINED_PATCHES_PER_SAMPLE = 0.15
_MAX_MINED_PATCHES = 1_000_000
_LOGGER = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    initial_directory: str
    """The networks that complete the labels and that training starts from. Empty for the shipped ones."""
    output_directory: Path
    device: torch.device
    seed: int = 0
    effort: float = 1.0
    """Factor on the number of samples."""
    roles: Collection[str] = ROLES
    from_scratch: bool = False


def train_on_corpus(
    data_directory: Path,
    fairface_directory: Path,
    labels_directory: Path,
    options: TrainingOptions,
    *,
    stride: int = 1,
) -> None:
    """Train on every `stride`-th image. A second call resumes from the checkpoints in the output directory.

    Raises:
        InputError: If the corpus or its teacher labels cannot be read.
        ModelError: If an initial network is missing or corrupt.
    """
    checkpoint_directory = options.output_directory / "checkpoints"
    dataset_path = checkpoint_directory / "dataset.pt"
    if dataset_path.exists():
        with torch.serialization.safe_globals([TrainingDataset, ImageStore, FaceTable]):
            dataset = torch.load(dataset_path, options.device, weights_only=True, mmap=True)
    else:
        aligner = Aligner(options.initial_directory)
        dataset = load_corpus_dataset(
            data_directory, fairface_directory, labels_directory, aligner, options.device, stride=stride
        )
        relabel_faces(dataset, import_initial_network(options, "large_eye"), override_states=True)
        with write_atomically(dataset_path) as partial_path:
            torch.save(dataset, partial_path)
    _LOGGER.info("faces per group: %s", {name: len(rows) for name, rows in dataset.groups.items()})
    schedules = FROM_SCRATCH_SCHEDULES if options.from_scratch else WARM_START_SCHEDULES
    train_networks(dataset, schedules, options, checkpoint_directory)
    if "eye" in options.roles:
        _calibrate_gaze(get_model_path(str(options.output_directory), "eye"))


@torch.no_grad()
def _calibrate_gaze(path: Path) -> None:
    """Rewrite the eye network in `path` with `_YAW_GAIN_OFFSET` and `_PITCH_SCALE` folded into its head."""
    network = import_network(path)
    yaw_gain, pitch_gain = range(GAZE_GAINS.start, GAZE_GAINS.stop)
    pitch_rows = [GAZE_OFFSETS.start + 1, pitch_gain]
    network.head.bias[yaw_gain] += _YAW_GAIN_OFFSET
    network.head.weight[pitch_rows] *= _PITCH_SCALE
    network.head.bias[pitch_rows] *= _PITCH_SCALE
    network.head.bias[pitch_gain] += (_PITCH_SCALE - 1) * HEAD_POSE_GAIN
    export_network(network, path)


def import_initial_network(options: TrainingOptions, role: str) -> Network:
    return import_network(get_model_path(options.initial_directory, role)).to(options.device)


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Denormal numbers slow a CPU down. The setting applies to all of the thread's arithmetic."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_flush_denormals()
def train_networks(
    dataset: TrainingDataset,
    schedules: Mapping[str, Schedule],
    options: TrainingOptions,
    checkpoint_directory: Path | None = None,
) -> None:
    """Write each of `options.roles`: trained if `schedules` has it, and otherwise copied unchanged."""
    torch.backends.cudnn.benchmark = True
    for role in options.roles:
        _LOGGER.info("initial network: %s", Model(options.initial_directory, role).hashes)
        output_path = get_model_path(str(options.output_directory), role)
        if role not in schedules:
            with write_atomically(output_path, overwrite=True) as partial_path:
                partial_path.write_bytes(read_model(get_model_path(options.initial_directory, role)).content)
            continue
        # Each role is seeded separately, so that roles can be trained in any order or in parallel.
        torch.manual_seed(options.seed)
        if options.from_scratch:
            network = Network(ARCHITECTURES[role], batch_norm=True).to(options.device)
        else:
            network = import_initial_network(options, role)
        schedule = schedules[role].scale(options.effort)
        checkpoint_name = f"{role}-seed{options.seed}-{schedule.step_count}x{schedule.batch_size}.pt"
        checkpoint_path = checkpoint_directory / checkpoint_name if checkpoint_directory else None
        fit_network(network, _create_task(role, dataset, schedule, options), schedule, role, checkpoint_path)
        export_network(network, output_path)


def _create_task(role: str, dataset: TrainingDataset, schedule: Schedule, options: TrainingOptions) -> Task:
    if role == "finder":
        return FinderTask(dataset)
    if role == "aligner":
        patch_count = round(_MINED_PATCHES_PER_SAMPLE * schedule.step_count * schedule.batch_size)
        finder = import_initial_network(options, "finder")
        return AlignerTask(
            dataset, mine_false_proposals(dataset, finder, min(patch_count, _MAX_MINED_PATCHES))
        )
    if role == "eye_pair":
        return EyePairTask(dataset)
    return EyeTask(dataset, any_orientation=role == "large_eye")
