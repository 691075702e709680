"""A grid in the recordings and files that `process` writes, and in `tune`'s picture."""

from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Pipeline
from gpu_cloud_node.formats import Style, write_file
from gpu_cloud_node.tools.cli import main
from gpu_cloud_node.tools.simulation import Kind
from test.grid.scenes import hall, lidar
from test.tools.recordings import clouds_on, drive, messages_on

OWN = {"output__type": "grid", "transform__target_frame": "odom", "ground__mode": "terrain"}
NAMED = {"outputs__names": "grid", **{f"outputs__grid__{key}": OWN[key] for key in OWN}}


@pytest.mark.parametrize("suffix", ["", ".bag"])
def test_a_recording_gets_the_grid_and_its_cloud(process, suffix):
    source, out = drive(2, ros1=bool(suffix)).save(Path(f"in{suffix}")), Path(f"out{suffix}")
    assert process(source, out, **NAMED).status == 0
    (_, msg), (_, cloud) = messages_on(out, "/grid"), clouds_on(out, "/grid/cloud")
    corner = msg.info.origin.position
    column, row = ((cloud.xyz()[:, :2] - (corner.x, corner.y)) / 0.05).astype(int).T
    assert len(cloud) and (msg.data.reshape(512, 512)[row, column] == 100).all()
    assert msg.header.frame_id == cloud.frame_id == "odom"


def test_files_get_pictures_from_their_own_odometry(process):
    image = pytest.importorskip("PIL.Image")
    Path("in").mkdir()
    sensor = lidar(hall((Kind.GOODS, 3, 1, 0, 4, 2, 1)), speed=1.0)
    settings = {"odometry__enabled": True, **NAMED}
    library = Pipeline(
        {"backend": "numpy", **{k.replace("__", "."): settings[k] for k in settings}}
    )
    for index in range(2):
        cloud = sensor.sweep(index).cloud
        write_file(Path(f"in/{index}.pcd"), cloud, Style())
        grid = library.process(cloud).outputs["grid"].grid
    assert process("in", "out", **settings).status == 0
    assert process("in", "out", "--force", **settings).status == 0
    shades = np.asarray(image.open("out/grid/1.pgm"))[::-1]
    assert np.array_equal(np.select([shades == 0, shades == 254], [100, 0], -1), grid.data)
    assert b"origin -12.8 -12.8, resolution 0.05" in Path("out/grid/1.pgm").read_bytes()
    assert Path("out/grid_cloud/1.pcd").exists()

    pytest.importorskip("matplotlib")
    sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    assert main(["tune", "in", "--leaves=1", "--set=backend=numpy", *sets]) == 0
    pixels = np.asarray(image.open("tune.png").convert("L"))
    assert (abs(pixels[:, pixels.shape[1] // 2 :] - 178.0) < 4).mean() > 0.2  # the unknown cells
