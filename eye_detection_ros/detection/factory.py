"""Construction of the models and methods that a `Config` selects."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from eye_detection_ros.config import Config
from eye_detection_ros.detection.face_search import BoxSearch, FaceAnalyzer, FaceSearch, NetworkSearch
from eye_detection_ros.detection.interfaces import EyeLocator
from eye_detection_ros.detection.networks.aligner import Aligner
from eye_detection_ros.detection.networks.eye_landmarks import EyeLandmarkNetwork
from eye_detection_ros.detection.networks.eye_pair import EyePairClassifier
from eye_detection_ros.detection.networks.face_proposal import FaceProposalNetwork

_Model = TypeVar("_Model")


class DetectorComponents:
    """The models that `config` selects. They hold no per-frame state.

    Args:
        config: The parameters.
        previous: Components whose models are reused where the parameters that they depend on are unchanged.

    Raises:
        ModelError: If a model file is missing or corrupt. `previous` remains usable.
    """

    def __init__(self, config: Config, previous: "DetectorComponents | None" = None) -> None:
        self.config = config
        self._reusable_models = previous._models if previous else {}
        self._models: dict[Hashable, Any] = {}
        self.aligner = self._load_network(Aligner)
        self.eye_network = self._load_network(EyeLandmarkNetwork)
        self.eye_pair_classifier = self._load_network(EyePairClassifier)
        self.face_search = self._create_face_search()
        self.eye_locator = self._load_eye_locator()
        del self._reusable_models

    def model_hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each model file in use, by file name."""
        hashes = self.face_search.model_hashes() | self.aligner.model.hashes | self.eye_network.hashes
        hashes |= self.eye_pair_classifier.model.hashes
        return hashes | self.eye_locator.model_hashes() if self.eye_locator else hashes

    def _create_face_search(self) -> FaceSearch:
        config = self.config
        analyzer = FaceAnalyzer(config, self.aligner, self.eye_network, self.eye_pair_classifier)
        if config.face_finder == "network":
            return NetworkSearch(analyzer, self._load_network(FaceProposalNetwork))
        # The classical modules are imported on demand, to shorten the node's start-up.
        from eye_detection_ros.detection.classical.haar import HaarFaceDetector

        detector = self._load_model(HaarFaceDetector, config, config.haar_cascade, config.haar_min_face_share)
        return BoxSearch(analyzer, detector)

    def _load_eye_locator(self) -> EyeLocator | None:
        config = self.config
        if config.method == "edge_pca":
            from eye_detection_ros.detection.classical.edge_pca import EdgePca

            return self._load_model(EdgePca, config, config.edge_pca_model, config.paper_recipe)
        if config.method == "vf_svm":
            from eye_detection_ros.detection.classical.vf_svm import VfSvm

            return self._load_model(VfSvm, config, config.vf_svm_model, config.paper_recipe)
        return None

    def _load_network(self, network_class: Callable[[str], _Model]) -> _Model:
        return self._load_model(network_class, self.config.network_dir, self.config.network_dir)

    def _load_model(
        self, model_class: Callable[[Any], _Model], argument: Any, *parameters: Hashable
    ) -> _Model:
        """Return `model_class(argument)`, or the previous instance if it had the same `parameters`."""
        key = (model_class, *parameters)
        model: _Model = self._reusable_models.get(key) or model_class(argument)
        self._models[key] = model
        return model
