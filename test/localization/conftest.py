import pytest

from test.localization.scenes import DEPOT, save, survey


@pytest.fixture(scope="session")
def depot(tmp_path_factory):
    return save(tmp_path_factory.mktemp("depot") / "cloud.pcd", survey(DEPOT))


@pytest.fixture
def saved(tmp_path):
    return lambda xyz, name="map.pcd": save(tmp_path / name, xyz)
