from test.node.conftest import rig, ros  # noqa: F401
