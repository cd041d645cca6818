"""An action client that may be called from another thread than the one that spins its node."""

import threading
from typing import Any

from rclpy.action import ActionClient


class ThreadSafeActionClient(ActionClient):
    """An ActionClient that takes no answer while a request is being sent.

    rclpy sends a request before it notes that one is pending, and drops an answer that comes in
    between. The two private methods are overridden because goal handles call them.
    """

    def __init__(self, *arguments: Any) -> None:
        self._request_lock = threading.RLock()
        super().__init__(*arguments)

    def take_data(self) -> Any:
        with self._request_lock:
            return super().take_data()

    def send_goal_async(self, *arguments: Any, **options: Any) -> Any:
        with self._request_lock:
            return super().send_goal_async(*arguments, **options)

    def _get_result_async(self, goal_handle: Any) -> Any:
        with self._request_lock:
            return super()._get_result_async(goal_handle)

    def _cancel_goal_async(self, goal_handle: Any) -> Any:
        with self._request_lock:
            return super()._cancel_goal_async(goal_handle)
