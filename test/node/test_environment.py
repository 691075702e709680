"""Finding the shipped files, and choosing a DDS profile. Needs no ROS."""

import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gpu_cloud_node import environment
from gpu_cloud_node.environment import PROFILE_VARIABLES, dds_environment, isolated_environment

OLD, NEW = PROFILE_VARIABLES


@pytest.mark.parametrize(
    "packages", ["lib/python3.12/site-packages", "local/lib/python3.10/dist-packages", "."]
)
def test_files_are_found_under_an_install_prefix(tmp_path, packages):
    module = tmp_path / packages / "gpu_cloud_node/environment.py"
    shipped = tmp_path / "share/gpu_cloud_node/config/fastdds.xml"
    foreign = tmp_path / packages / "config/fastdds.xml"
    for path in (module, shipped, foreign):
        path.parent.mkdir(parents=True)
        shutil.copy(environment.__file__, path)
    share_path = runpy.run_path(str(module))["share_path"]
    assert share_path("config/fastdds.xml") == shipped.resolve()
    with pytest.raises(FileNotFoundError, match=r"absent\.yaml"):
        share_path("config/absent.yaml")


@pytest.mark.parametrize(("distribution", "names"), [("humble", {OLD, NEW}), ("kilted", {NEW})])
def test_the_profile_goes_by_the_name_that_the_distribution_reads(distribution, names):
    result = dds_environment({"ROS_DISTRO": distribution})
    assert result.keys() == {"ROS_DISTRO", *names}
    assert ElementTree.parse(result[NEW]).find(".//{*}segment_size") is not None


@pytest.mark.parametrize("name", [OLD, NEW, "FASTDDS_BUILTIN_TRANSPORTS"])
def test_the_users_own_choice_stays(name):
    assert dds_environment({name: "mine"}) == {name: "mine"}


def test_a_profile_in_the_working_directory_stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert dds_environment({}) == {}


def test_isolation_leaves_no_way_out(monkeypatch):
    outward = {"ROS_STATIC_PEERS": "robot", "ROS_DISCOVERY_SERVER": "robot", OLD: "mine"}
    for name, value in {**outward, "ROS_DOMAIN_ID": "42", "ROS_DISTRO": "humble"}.items():
        monkeypatch.setenv(name, value)
    result = isolated_environment()
    assert not outward.items() & result.items()
    assert result["ROS_DOMAIN_ID"] != "42"
    assert result["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert result["ROS_LOCALHOST_ONLY"] == "1"
    assert ElementTree.parse(result[OLD]).find(".//{*}interfaceWhiteList/*").text == "127.0.0.1"
