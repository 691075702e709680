"""ROS's lifecycle, for a node that acquires and releases what it needs in four steps."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNodeMixin, LifecycleState, TransitionCallbackReturn
from rclpy.node import Node

from ...errors import BackendError, SettingsError
from ..log import log
from .bond import Heartbeat

_NOTICE = 0.3  # seconds for other processes to learn that a service has gone


class ManageableNode(LifecycleNodeMixin, Node):
    """A plain node until `manage` is called. A step that raises must have changed nothing."""

    def __init__(self, name: str, **options: Any) -> None:
        Node.__init__(self, name, **options)
        self.failure = ""  # why the last transition failed
        self._heartbeat: Heartbeat | None = None

    def manage(self) -> None:
        """Offer the lifecycle's services, and leave the steps to whoever calls them."""
        LifecycleNodeMixin.__init__(self)
        self._heartbeat = Heartbeat(self)
        (self._changes,) = (one for one in self.services if one.srv_type is ChangeState)
        self._changes.callback = partial(self._change_state, self._changes.callback)
        log.info("unconfigured; waiting for a lifecycle manager, or `ros2 lifecycle set`")

    @property
    def state(self) -> str:
        return self._state_machine.current_state[1] if self._heartbeat else "active"

    def configure(self) -> None:
        raise NotImplementedError

    def activate(self) -> None:
        raise NotImplementedError

    def deactivate(self) -> None:
        raise NotImplementedError

    def cleanup(self) -> None:
        """Also from the active state, and when there is nothing to release."""
        raise NotImplementedError

    def on_configure(self, state: LifecycleState) -> Any:
        return self._attempt("configure", self.configure, state)

    def on_activate(self, state: LifecycleState) -> Any:
        return self._attempt("activate", self.activate, state)

    def on_deactivate(self, state: LifecycleState) -> Any:
        return self._attempt("deactivate", self.deactivate, state)

    def on_cleanup(self, state: LifecycleState) -> Any:
        return self._attempt("cleanup", self.cleanup, state)

    def on_shutdown(self, state: LifecycleState) -> Any:
        return self._attempt("shutdown", self.cleanup, state)

    def destroy_node(self) -> None:
        if self._heartbeat and self.state == "active":
            # Nav2's manager answers the bond's end with a request, and waits for ever if that
            # reaches a service which is about to go. So the service goes first.
            self.destroy_service(self._changes)
            time.sleep(_NOTICE)
            self._heartbeat.set_active(False)
        super().destroy_node()

    def _attempt(self, transition: str, step: Callable[[], None], state: LifecycleState) -> Any:
        """rclpy would swallow an exception, and so its cause."""
        try:
            step()
        except Exception as error:
            cause = error if isinstance(error, SettingsError | BackendError) else repr(error)
            self.failure = f"{transition} failed, so it is still {state.label}: {cause}"
            log.error(self.failure)
            return TransitionCallbackReturn.FAILURE
        self.failure = ""
        return TransitionCallbackReturn.SUCCESS

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        """rclpy raises out of the executor for a transition that the state does not allow.

        Nav2's manager asks for such ones when it resets a node that has just been restarted.
        """
        asked = request.transition
        allowed = {number: label for number, label, *_ in self._state_machine.available_transitions}
        if asked.label in allowed.values() if asked.label else asked.id in allowed:
            response = change(request, response)
        else:
            choice = ", ".join(allowed.values()) or "none"
            log.warning(
                f"refused transition {asked.label or asked.id}: {self.state} allows {choice}"
            )
            response.success = False
        if self._heartbeat:
            self._heartbeat.set_active(self.state == "active")
        return response
