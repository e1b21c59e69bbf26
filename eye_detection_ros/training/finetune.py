"""Fine-tuning of the networks on a user's labelled images."""

from dataclasses import replace
from pathlib import Path

from eye_detection_ros.config import Config
from eye_detection_ros.detection.networks.model import get_model_path, read_model
from eye_detection_ros.training.datasets.user_dataset import load_user_dataset
from eye_detection_ros.training.recipe import TrainingOptions, import_initial_network, train_networks
from eye_detection_ros.training.relabelling import relabel_faces
from eye_detection_ros.training.trainer import Schedule

# Few steps at a low learning rate, so that the networks retain what a few hundred images do not show.
_SCHEDULES = {
    "finder": Schedule(300, 64, 1e-4),
    "aligner": Schedule(400, 96, 1e-4),
    "eye": Schedule(600, 128, 1.5e-4),
    "large_eye": Schedule(600, 128, 1.5e-4),
    "eye_pair": Schedule(400, 64, 1.5e-4),
}


def finetune_networks(labels_path: Path, config: Config, options: TrainingOptions) -> None:
    """Fine-tune on the images of `labels_path`. The detector that `config` selects completes the labels.

    Raises:
        InputError: If the labels cannot be read, or contain no usable face.
    """
    dataset = load_user_dataset(labels_path, config, options.device)
    relabel_faces(dataset, import_initial_network(options, "large_eye"), override_states=False)
    for role in options.roles:
        # A few hundred steps cannot train missing outputs, so such a role restarts from the shipped network.
        lacks_outputs = read_model(get_model_path(options.initial_directory, role)).lacks_outputs
        directory = "" if lacks_outputs else options.initial_directory
        train_networks(dataset, _SCHEDULES, replace(options, roles=[role], initial_directory=directory))
