import pytest


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    """A ROS context on loopback, and the environment for processes that join it."""
    pytest.importorskip("rclpy", reason="needs ROS 2, or the community wheels of rclpy")
    from test.node.harness import Ros

    ros = Ros(tmp_path_factory.mktemp("ros"))
    yield ros
    ros.close()


@pytest.fixture
def rig(ros, tmp_path):
    """A namespace of its own, with the test's end of every topic."""
    from test.node.harness import Rig

    rig = Rig(ros, tmp_path)
    yield rig
    rig.close()
