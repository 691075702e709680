"""Each named output gets its own transforms, and one that lacks them leaves the others alone."""

from itertools import count

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Pipeline, Settings
from gpu_cloud_node.node.supervision.health import Health
from gpu_cloud_node.sync import Arrival, Backlog
from gpu_cloud_node.sync.poses import tf_topics
from test.support import points

MS = 10**6
UPRIGHT = (0, 0, 0, 1)
FAR = {"outputs": {"names": ["far"], "far.transform.target_frame": "odom"}}


def cloud(time_ms):
    seen = points([(5, 0, 0), (7, 1, 0)], time=np.float32([0, 0.1]))
    return Cloud.from_numpy(seen, time_ms * MS, "lidar")


def backlog_for(values):
    health = Health()
    backlog, settings = Backlog(health), Settings({"backend": "numpy", **values})
    backlog.configure(settings, settings["merge.inputs"] or ["input"])
    backlog.transforms.add("base", "lidar", 0, (0, 0, 2), UPRIGHT, static=True)
    backlog.transforms.add("base", "arm", 0, (6, 0, 0), UPRIGHT, static=True)
    return backlog, health, settings


def move(backlog, *times_ms):
    """10 m/s along x."""
    for time_ms in times_ms:
        backlog.transforms.add("odom", "base", time_ms * MS, (time_ms / 100, 0, 0), UPRIGHT)


def ready(backlog, now, wanted=None):
    backlog.group(now)
    backlog.resolve(now, wanted)
    return backlog.pop()


def test_each_output_has_the_bytes_of_a_backlog_and_pipeline_of_its_own():
    box = {"crop": {"boxes": ["b"], "b.frame": "arm", "b.max": [0.5, 9, 9]}}
    own = {
        "raw": {"deskew.source": "none"},
        "based": {"transform.target_frame": "base", **box},
        "fixed": {"transform": {"source": "fixed", "target_frame": "base"}, **box},
        "moved": {
            "transform": {"source": "fixed", "target_frame": "base", "translation": [-2, 0, 0]},
            **box,
        },
    }
    shared = {"merge.inputs": ["a", "b"], "deskew.source": "tf", "transform.target_frame": "odom"}

    def result(values):
        backlog, _, settings = backlog_for(values)
        move(backlog, 900, 1300)
        backlog.add(0, Arrival(cloud(1000), 0.0))
        backlog.add(1, Arrival(cloud(1030), 0.0))
        return Pipeline(settings).merge(ready(backlog, 0.0).scans)

    together = result({**shared, "outputs": {"names": list(own), **own}})
    alone = Settings({**shared, "outputs": {"names": list(own), **own}}).outputs
    for name, made in together.outputs.items():
        expected = result(alone[name].changed()).cloud
        assert made.cloud.data.tobytes() == expected.data.tobytes(), name
    assert [len(made.cloud) for made in together.outputs.values()] == [4, 2, 2, 4]


def test_a_transform_that_stops_delays_the_others_once_and_is_awaited_again_when_it_returns():
    backlog, health, settings = backlog_for(FAR)
    pipeline, ticks = Pipeline(settings), count(10)

    def serve(transform_is_late):
        """Whether the frame had to wait, and the outputs that it made."""
        tick = next(ticks)
        backlog.add(0, Arrival(cloud(tick * 100), tick))
        frame = at_once = ready(backlog, tick)
        if transform_is_late:
            move(backlog, tick * 100)
        frame = frame or ready(backlog, tick + 0.2)
        result = pipeline.process(**frame.scans[0]._asdict())
        assert len(result.cloud) == 2 and result.errors.keys() == frame.errors.keys()
        assert all("to 'odom'" in str(error) for error in frame.errors.values())
        return at_once is None, list(result.outputs)

    lates = [True, False, False, True, True]
    served = [(True, ["far"]), (True, []), (False, []), (False, []), (True, ["far"])]
    assert list(map(serve, lates)) == served
    assert not health.drops


def test_an_unwanted_output_is_not_waited_for():
    backlog, *_ = backlog_for(FAR)
    backlog.add(0, Arrival(cloud(1000), 0.0))
    assert ready(backlog, 0.0, {"ground"}).errors == {}


def test_a_cloud_that_serves_no_wanted_output_is_a_drop():
    backlog, health, _ = backlog_for(FAR)
    backlog.add(0, Arrival(cloud(1000), 0.0))
    assert ready(backlog, 1.0, {"far"}) is None
    assert (health.drops, len(backlog)) == ({"transform": 1}, 0)


def test_missing_motion_drops_only_the_outputs_that_deskew():
    outputs = {"names": ["raw"], "raw.deskew.source": "none"}
    deskew = {"source": "twist", "on_missing": "drop"}
    backlog, _, settings = backlog_for({"deskew": deskew, "outputs": outputs})
    backlog.add(0, Arrival(cloud(1000), 0.0))
    frame = ready(backlog, 1.0)
    result = Pipeline(settings).process(**frame.scans[0]._asdict())
    assert (list(result.outputs), list(result.errors)) == (["raw"], ["output"])
    assert "no motion has arrived" in str(frame.errors["output"])


@pytest.mark.parametrize(("source", "count"), [("tf", 2), ("tf_static", 1), ("fixed", 0)])
def test_tf_is_listened_to_for_a_named_output_alone(source, count):
    assert len(tf_topics(Settings({**FAR, "outputs.far.transform.source": source}))) == count
