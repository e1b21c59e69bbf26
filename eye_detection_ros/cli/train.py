"""`eye-detect train`: trains a method on the corpus, or on a user's labelled images."""

import argparse
import logging
import math
from importlib.util import find_spec
from pathlib import Path

from eye_detection_ros.cli import options
from eye_detection_ros.config import Config
from eye_detection_ros.detection.networks.model import ROLES, get_model_path
from eye_detection_ros.errors import ConfigError, EyeDetectionError, OutputError
from eye_detection_ros.files import check_output_path
from eye_detection_ros.training.datasets.corpus import is_corpus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        help="your labels (a CSV file, or a directory with labels.csv or BioID .eye files) for fine-tuning, "
        "or the directory of the training corpus",
    )
    parser.add_argument("--output", "-o", type=Path, required=True, help="output directory for the models")
    parser.add_argument("--method", choices=Config.get_parameter_specs()["method"].choices, default="network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="factor on the sample count (default: 1)")
    parser.add_argument("--overwrite", action="store_true", help="replace existing models in the output")
    networks = parser.add_argument_group("networks")
    networks.add_argument("--device", choices=("cpu", "cuda"), help="default: cuda if it is available")
    networks.add_argument(
        "--roles", nargs="+", choices=ROLES, default=ROLES, help="write only these networks"
    )
    corpus = parser.add_argument_group("networks, on the training corpus (see scripts/train)")
    corpus.add_argument("--teacher-labels", type=Path, help="directory of the teacher labels")
    corpus.add_argument("--fairface", type=Path, help="directory of FairFace's training images")
    corpus.add_argument("--from-scratch", action="store_true", help="start from random weights; needs a GPU")
    options.add_config_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.effort < math.inf:
        raise ConfigError(f"--effort must be positive and finite, got {arguments.effort}")
    is_network = arguments.method == "network"
    missing = [name for name in (("torch", "onnx") if is_network else ("sklearn",)) if not find_spec(name)]
    if missing:
        raise EyeDetectionError(
            f"training needs {' and '.join(missing)}: install this package with its `train` extra"
        )
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    (_train_networks if is_network else _train_classical_method)(arguments)
    return 0


def _prepare_outputs(paths: list[Path], *, overwrite: bool) -> None:
    """Create the output directory and check `paths`, so that an error is reported before the training."""
    try:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot create the directory {paths[0].parent}: {error.strerror}") from error
    for path in paths:
        check_output_path(path, overwrite=overwrite)


def _train_classical_method(arguments: argparse.Namespace) -> None:
    from eye_detection_ros.training import classical

    output = arguments.output
    path = output if output.suffix == ".npz" else output / f"{arguments.method}.npz"
    _prepare_outputs([path], overwrite=arguments.overwrite)
    views = max(round(classical.VIEW_COUNT * arguments.effort), classical.MIN_VIEW_COUNT)
    generations = math.ceil(classical.GENERATION_COUNT * min(arguments.effort, 1))
    classical.train_model(
        arguments.method, arguments.data, path, seed=arguments.seed, views=views, generations=generations
    )
    print(f"Wrote {path}. Use it with the parameter {arguments.method}_model.")


def _train_networks(arguments: argparse.Namespace) -> None:
    import torch

    from eye_detection_ros.training.finetune import finetune_networks
    from eye_detection_ros.training.recipe import TrainingOptions, train_on_corpus

    has_cuda = torch.cuda.is_available()
    if arguments.device == "cuda" and not has_cuda:
        raise ConfigError("--device cuda: PyTorch finds no CUDA device")
    uses_corpus = is_corpus(arguments.data)
    if uses_corpus and not (arguments.teacher_labels and arguments.fairface):
        raise ConfigError("training on the corpus needs --teacher-labels and --fairface; use scripts/train")
    if arguments.from_scratch and not uses_corpus:
        raise ConfigError(f"--from-scratch needs the training corpus, and {arguments.data} has no muct.zip")
    config = options.build_config(arguments)
    training_options = TrainingOptions(
        initial_directory=config.network_dir,
        output_directory=arguments.output,
        device=torch.device(arguments.device or ("cuda" if has_cuda else "cpu")),
        seed=arguments.seed,
        effort=arguments.effort,
        roles=arguments.roles,
        from_scratch=arguments.from_scratch,
    )
    paths = [get_model_path(str(arguments.output), role) for role in arguments.roles]
    _prepare_outputs(paths, overwrite=arguments.overwrite)
    if uses_corpus:
        train_on_corpus(arguments.data, arguments.fairface, arguments.teacher_labels, training_options)
    else:
        finetune_networks(arguments.data, config, training_options)
    print(f"Wrote {', '.join(arguments.roles)} to {arguments.output}. Use it with the parameter network_dir.")
