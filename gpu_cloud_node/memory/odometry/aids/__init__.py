"""An IMU and wheels as the tracker's guess. The LiDAR has the last word, and judges each."""

from .given import GivenFeeds
from .guide import Forecast, Guide
from .source import Times

__all__ = ["Forecast", "GivenFeeds", "Guide", "Times"]
