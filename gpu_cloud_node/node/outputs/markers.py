"""The crop shapes as latched markers for RViz."""

from typing import Any

from geometry_msgs.msg import Point
from rclpy.node import Node

from ...settings import Settings
from ...stages.crop.outline import NO_LIMIT, drawn_ends, outline
from ..log import log
from ..supervision.health import Health
from ..topics import latched, publisher

_OPEN_SIDE = 100.0  # metres at which a side without a limit is drawn
_LINE_WIDTH = 0.05  # metres


class CropMarkers:
    def __init__(self, node: Node, health: Health) -> None:
        self._node, self._health = node, health
        self._publisher: Any = None

    def show(self, settings: Settings, cloud_frame: str) -> None:
        """A shape in the clouds' own frame is left out until that frame is known."""
        shapes: dict[str, tuple[Settings, str]] = {}  # by the marker's namespace
        seen = []
        for output, of_output in {"": settings, **settings.outputs}.items():
            for name in of_output["crop.boxes"]:
                keys = {k: v for k, v in of_output.items() if k.startswith(f"crop.{name}.")}
                if (drawn := (keys, _frame(of_output, name, cloud_frame))) not in seen:
                    seen.append(drawn)
                    shapes[f"{output}/{name}" if output else name] = of_output, name
        if self._publisher is None and not shapes:
            return
        try:
            from visualization_msgs.msg import Marker, MarkerArray
        except ImportError:
            log.info("visualization_msgs is not installed, so the crop shapes have no markers")
            return
        if self._publisher is None:
            qos = latched(1)
            self._publisher = publisher(self._node, self._health, MarkerArray, "crop_boxes", qos)
        markers = [Marker(action=Marker.DELETEALL)]
        for space, (of_output, name) in shapes.items():
            marker = _marker(Marker(ns=space, frame_locked=True), of_output, name)
            marker.header.frame_id = _frame(of_output, name, cloud_frame)
            if marker.header.frame_id:
                markers.append(marker)
        self._publisher.publish(MarkerArray(markers=markers))

    def close(self) -> None:
        if self._publisher is not None:
            self._node.destroy_publisher(self._publisher)


def _frame(settings: Settings, name: str, cloud_frame: str) -> str:
    return settings[f"crop.{name}.frame"] or settings["transform.target_frame"] or cloud_frame


def _marker(marker: Any, settings: Settings, name: str) -> Any:
    """A solid where RViz has one of that shape, and otherwise the outline."""
    shape, lows, highs, removes, centre, radius = (
        settings[f"crop.{name}.{key}"]
        for key in ("shape", "min", "max", "invert", "center", "radius")
    )
    marker.color.r, marker.color.g, marker.color.a = float(removes), float(not removes), 0.2
    round_axes = {"box": 0, "cylinder": 2, "sphere": 3}.get(shape)
    if radius > NO_LIMIT and round_axes:
        round_axes = None
    if round_axes is None or any(
        abs(end) <= NO_LIMIT for end in lows[:round_axes] + highs[:round_axes]
    ):
        corners = outline(settings, name, _OPEN_SIDE).reshape(-1, 3).tolist()
        marker.type, marker.scale.x, marker.color.a = marker.LINE_LIST, _LINE_WIDTH, 1.0
        marker.points = [Point(x=x, y=y, z=z) for x, y, z in corners]
        return marker
    marker.type = {"box": marker.CUBE, "cylinder": marker.CYLINDER, "sphere": marker.SPHERE}[shape]
    for place, axis in enumerate("xyz"):
        low, high = drawn_ends(lows[place], highs[place], _OPEN_SIDE)
        if place < round_axes:
            low, high = centre[place] - radius, centre[place] + radius
        setattr(marker.pose.position, axis, (low + high) / 2)
        setattr(marker.scale, axis, max(high - low, 1e-3))
    return marker
