import math

import pytest

from gpu_cloud_node import Settings, SettingsError
from gpu_cloud_node.settings.parameter_file import MAX_FILE_BYTES

CLEAN = """/**:
  ros__parameters:
    filter:
      max_range: 100.0
      fields: ["y"]
      y:
        min: -1.5
    voxel:
      leaf_size: [0.2, 0.2, 0.2]
      mode: nearest
"""
EXPECTED = {
    "filter.max_range": 100.0,
    "filter.fields": ("y",),
    "filter.y.min": -1.5,
    "voxel.leaf_size": (0.2, 0.2, 0.2),
    "voxel.mode": "nearest",
}


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        path = tmp_path / "params.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Settings.from_yaml(path, **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("100.0", "100"),
        CLEAN.replace("100.0", "1e2"),
        CLEAN.replace("100.0", "0x64"),
        CLEAN.replace(" 100.0", "\t100.0\t# metres"),
        CLEAN.replace("nearest", "Nearest"),
        CLEAN + "    outliers.mode: 'Off'\n    filter.drop_zeros: y\n",
        CLEAN.replace('"y"', "y"),
        CLEAN.replace("[0.2, 0.2, 0.2]", ".2"),
        CLEAN.replace("y:\n        min", "y.min"),
        CLEAN + "    outliers.mode: off\n    use_sim_time: true\n    crop.boxes: []\n",
        CLEAN + "    filter.max_range: .inf\n    filter.max_range: 100\n",
    ],
)
def test_yaml_as_people_type_it(load, text):
    settings = load(text)
    assert (settings.changed(), settings.warnings) == (EXPECTED, ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no ros__parameters"),
        ("voxel:\n  leaf_size: 0.2\n", "ros__parameters"),
        ("ros__parameters:\n  backend: cuda\n", "node name"),
        (CLEAN.replace("      mode", "\tmode"), "line 10"),
        (CLEAN.replace("100.0", "100,5"), "filter.max_range"),
        (CLEAN.replace("100.0", ""), "filter.max_range has no value"),
        (CLEAN.replace("[0.2, 0.2, 0.2]", "[[0.2]]"), "voxel.leaf_size"),
        ("a: &a\n  b: *a\n", r"alias \*a in line 2"),
        pytest.param("[" * 500, "nested too deeply", id="deep"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "not a parameter file", id="huge"),
        (CLEAN.replace("/**", "/gpu_*"), r"/gpu_\* is no node's name"),
        (CLEAN + "    crop.boxes: [on]\n", "crop.boxes.*quote"),
        (CLEAN + "    transform.target_frame: 1\n", "transform.target_frame.*quote"),
        (b"\xff\xd8\xff\xe0", "not valid YAML"),
    ],
)
def test_a_bad_file_names_itself_and_the_cause(load, text, cause):
    with pytest.raises(SettingsError, match=rf"params\.yaml.*{cause}"):
        load(text)


def test_a_file_for_another_node_is_a_warning(load, caplog):
    text = CLEAN.replace("/**", "robot/voxel_grid")
    assert load(text).changed() == {} and "/robot/voxel_grid" in caplog.text
    assert load(text, node="/robot/voxel_grid").changed() == EXPECTED


@pytest.mark.parametrize(
    ("values", "key"),
    [
        *(({"voxel.leaf_size": v}, "voxel.leaf_size") for v in (0, -1, math.nan, [1, 1], True)),
        ({"filter.min_range": 5, "filter.max_range": 2}, "filter.min_range"),
        ({"crop": {"boxes": ["b"], "b.min": [0, 0, 2], "b.max": [1, 1, 1]}}, "crop.b.min"),
        ({"filter": {"fields": ["z"], "z.min": 1, "z.max": 0}}, "filter.z.min"),
        ({"voxel.min_points": 1.5}, "voxel.min_points"),
        ({"backend": "gpu"}, "backend must be one of auto, cuda, numpy"),
        ({"output.organized": True}, "voxel.mode"),
        ({"merge.inputs": ["a"]}, "merge.inputs"),
        ({"merge.inputs": ["a", "b"], "merge.translations": [1, 2, 3]}, "merge.translations"),
        ({"fields.min": ["t"], "fields.max": ["t"]}, "fields.min and fields.max"),
        ({"voxel.mode": "first", "voxel": {"mode": "none"}}, "voxel.mode is given twice"),
    ],
)
def test_refused_by_name(values, key):
    with pytest.raises(SettingsError, match=key):
        Settings.from_dict(values)


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"voxel.leafsize": 1}, "voxel.leaf_size"),
        ({"max_range": 1}, "filter.max_range"),
        ({"min_points_per_voxel": 2}, "voxel.min_points"),
        ({"crop.body.min": [0, 0, 0]}, "crop.boxes"),
        ({"crop.boxes": ["body"]}, "crop.body.min"),
        ({"transform.translation": [0, 0, 1]}, "transform.source: fixed"),
    ],
)
def test_a_setting_without_effect_is_warned_of_with_our_name(values, advice, caplog):
    (warning,) = Settings.from_dict(values).warnings
    assert advice in warning and caplog.messages == [warning]


def test_changes_that_are_valid_only_together():
    settings = Settings.from_dict({"filter.max_range": 10, "voxel.mode": "first"})
    with pytest.raises(SettingsError):
        settings.replace({"filter.min_range": 20})
    changes = {"filter.min_range": 20, "filter.max_range": 30}
    assert settings.replace(changes).changed() == {**changes, "voxel.mode": "first"}
