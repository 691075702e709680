from gpu_cloud_node import Settings
from gpu_cloud_node.settings.definitions import PARAMETERS
from gpu_cloud_node.settings.reference import reference
from test.support import ROOT


def test_the_parameter_page_is_current():
    page = (ROOT / "docs/parameters.md").read_text()
    assert page == reference(), "python -m gpu_cloud_node.settings.reference > docs/parameters.md"


def test_its_example_loads_without_warnings(tmp_path):
    path = tmp_path / "example.yaml"
    path.write_text(reference().split("```")[1].removeprefix("yaml"))
    settings = Settings.from_yaml(path)
    assert settings["crop.body.invert"] and not settings.warnings


def test_it_lists_every_parameter():
    assert [name for name in PARAMETERS if f"| `{name}`" not in reference()] == []
