"""The node: its lifecycle, parameters and services."""

import math
import traceback
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from eye_detection_ros.errors import EyeDetectionError
from eye_detection_ros.node.diagnostics import Diagnostics
from eye_detection_ros.node.parameters import declare_config, normalize_parameters, update_config
from eye_detection_ros.node.process import release_memory
from eye_detection_ros.node.qos_events import PublisherEventCallbacks

if TYPE_CHECKING:
    from eye_detection_ros.node.publishers import ResultPublishers
    from eye_detection_ros.node.stream import StreamProcessor
    from eye_detection_ros.pipeline import Pipeline

NODE_NAME = "eye_detector"


class EyeDetectorNode(LifecycleNode):  # type: ignore[misc]
    """Detects eyes in one camera's images. It runs under a standard executor, also beside other nodes.

    Configuring loads the models and creates the publishers. Activating subscribes to the camera.

    Args:
        options: Keyword arguments of `rclpy.node.Node`, such as `namespace` or `parameter_overrides`.

    Raises:
        ConfigError: If a parameter override has an unknown name or an invalid value.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(NODE_NAME, **options)
        self._pipeline: Pipeline | None = None
        self._result_publishers: ResultPublishers | None = None
        self._stream: StreamProcessor | None = None
        self._config = declare_config(self)
        self._diagnostics = Diagnostics(self)
        self.create_service(Trigger, "~/reset_driver", partial(_handle_trigger, self._reset_driver))
        self.create_service(Trigger, "~/set_forward", partial(_handle_trigger, self._set_forward))
        for service in self.services:
            service.callback = partial(self._handle_request, service.srv_name, service.callback)

    def start(self) -> bool:
        """Configure and activate the node if `autostart` is true. On failure, log why and return False."""
        transitions = (self.trigger_configure, self.trigger_activate) if self._config.autostart else ()
        return all(transition() == TransitionCallbackReturn.SUCCESS for transition in transitions)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """Omit the default QoS event handlers, which the executor would poll twice for every frame."""
        options.setdefault("event_callbacks", PublisherEventCallbacks(use_default_callbacks=False))
        return super().create_publisher(*arguments, **options)

    def destroy_node(self) -> None:
        self._clean_up()
        super().destroy_node()

    def on_configure(self, _state: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition(self._configure)

    def on_activate(self, _state: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition(self._activate)

    def on_deactivate(self, _state: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition(self._deactivate)

    def on_cleanup(self, _state: LifecycleState) -> TransitionCallbackReturn:
        result = self._run_transition(self._clean_up)
        release_memory()
        return result

    on_shutdown = on_error = on_cleanup

    def set_parameters(self, parameter_list: list[Parameter]) -> list[SetParametersResult]:
        return [self.set_parameters_atomically([parameter]) for parameter in parameter_list]

    def set_parameters_atomically(self, parameter_list: list[Parameter]) -> SetParametersResult:
        """Validate `parameter_list`, store it and then apply it. Both parameter services call this.

        This replaces parameter callbacks, because Humble has none that runs after the values are stored.
        """
        try:
            config = update_config(self._config, parameter_list)
            if self._pipeline and self._result_publishers:
                self._result_publishers.robot.check(config)
                self._pipeline.detector.check_config(config)
        except EyeDetectionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        result = super().set_parameters_atomically(normalize_parameters(self, parameter_list, config))
        if result.successful:
            self._config = config
            if self._pipeline and self._result_publishers:
                self._pipeline.reconfigure(config)
                self._result_publishers.robot.reconfigure(config)
            if self._stream:
                self._stream.reconfigure()
        return result

    def _handle_request(self, name: str, callback: Callable[..., Any], request: Any, response: Any) -> Any:
        """Call a service's callback. If it raises, return the default response, which means failure.

        rclpy's own services raise for some invalid requests, such as an unavailable lifecycle transition.
        """
        try:
            return callback(request, response)
        except Exception as error:
            self.get_logger().error(f"A request to {name} failed: {error!r}")
            return type(response)()

    def _run_transition(self, action: Callable[[], None]) -> TransitionCallbackReturn:
        # rclpy discards an exception from a transition without logging it.
        try:
            action()
        except EyeDetectionError as error:
            self.get_logger().error(str(error))
            return TransitionCallbackReturn.FAILURE
        except Exception:
            self.get_logger().error(traceback.format_exc())
            return TransitionCallbackReturn.ERROR
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        # Imported here, so that DDS discovery runs while OpenCV and the models load.
        from eye_detection_ros.node.publishers import ResultPublishers
        from eye_detection_ros.pipeline import Pipeline

        self._pipeline, self._result_publishers = Pipeline(self._config), ResultPublishers(self, self._config)

    def _activate(self) -> None:
        from eye_detection_ros.node.stream import StreamProcessor

        assert self._pipeline
        assert self._result_publishers
        self._stream = StreamProcessor(self, self._pipeline, self._result_publishers, self._diagnostics)

    def _deactivate(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def _clean_up(self) -> None:
        self._deactivate()
        publishers, self._result_publishers, self._pipeline = self._result_publishers, None, None
        if publishers:
            publishers.destroy()

    def _get_monitored_stream(self) -> "StreamProcessor":
        if not self._stream:
            raise EyeDetectionError("the node is not active")
        if not self._config.driver_monitoring:
            raise EyeDetectionError("driver_monitoring is false")
        return self._stream

    def _reset_driver(self) -> str:
        self._get_monitored_stream().pipeline.reset_driver()
        return "The driver selection and history were reset."

    def _set_forward(self) -> str:
        stream = self._get_monitored_stream()
        yaw_deg, pitch_deg = map(math.degrees, stream.pipeline.set_forward(stream.frame_age_ns))
        # As parameters, the direction survives a cleanup and `ros2 param dump` saves it.
        values = {"forward_known": True, "forward_yaw_deg": yaw_deg, "forward_pitch_deg": pitch_deg}
        self.set_parameters_atomically([Parameter(name, value=value) for name, value in values.items()])
        return f"forward_yaw_deg: {yaw_deg:.1f}, forward_pitch_deg: {pitch_deg:.1f}"


def _handle_trigger(action: Callable[[], str], _request: Any, _response: Any) -> Any:
    try:
        return Trigger.Response(success=True, message=action())
    except EyeDetectionError as error:
        return Trigger.Response(success=False, message=str(error))
