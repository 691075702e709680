"""How long clouds wait for the odometry's aids."""

from types import SimpleNamespace as Message

from gpu_cloud_node import Cloud, Settings
from gpu_cloud_node.node.supervision.health import Health
from gpu_cloud_node.sync import Arrival, Backlog
from test.support import points


def test_a_silent_aid_delays_one_cloud_and_is_awaited_again_when_it_returns():
    backlog, zero = Backlog(Health()), Message(x=0, y=0, z=0)
    backlog.configure(Settings({"odometry.enabled": True, "odometry.aids": ["twist"]}), ["input"])

    def waits(second, comes):
        """The sample that the cloud needs comes just after it, or not at all."""
        backlog.add(0, Arrival(Cloud.from_numpy(points([(1, 0, 0)]), second * 10**9, "a"), second))
        backlog.group(second)
        backlog.resolve(second)
        frame = at_once = backlog.pop()
        if comes:
            header = Message(stamp=Message(sec=second, nanosec=1), frame_id="a")
            twist = Message(linear=zero, angular=zero)
            assert backlog.motions.topics["twist"].add(Message(header=header, twist=twist))
        backlog.resolve(second + (0.01 if comes else 0.2))
        assert (frame or backlog.pop()).scans[0].feeds.keys() == {"twist"}
        return at_once is None

    comes = [True, False, False, True, True]
    assert list(map(waits, range(1, 6), comes)) == [True, True, False, False, True]
