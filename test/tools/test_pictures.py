import numpy as np
import pytest

from gpu_cloud_node.tools.pictures import CropOutline, comparison
from gpu_cloud_node.tools.simulation import rigid
from test.support import ROOT

pytest.importorskip("matplotlib")

BEFORE = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 9], [np.nan, 0, 0]])


def dots(panel):
    return panel.collections[-1].get_offsets().tolist()


def test_the_panels_show_before_and_after_from_above_and_from_the_side():
    above, above_after, side, side_after = comparison(BEFORE, BEFORE[:1]).axes
    assert dots(above) == [[1, 2], [4, 5], [7, 8]] and dots(above_after) == [[1, 2]]
    assert dots(side) == [[1, 3], [4, 6], [7, 9]] and dots(side_after) == [[1, 3]]
    assert above.get_title() == "Before: 3 valid points"


def test_a_camera_is_drawn_upright():
    side = comparison(BEFORE, BEFORE, optical=True).axes[2]
    assert sorted(dots(side)) == [[3, 2], [6, 5], [9, 8]] and side.yaxis_inverted()


def test_a_turned_box_with_an_open_side():
    box = CropOutline("a", (0, 0, 1), (2, 1, np.inf), False, rigid((5, 5, 0), (0, 0, np.pi / 2)))
    above, _, side, _ = comparison(BEFORE, BEFORE, boxes=[box]).axes
    corners = {tuple(xy.round(6)) for xy in above.lines[0].get_xydata() if np.isfinite(xy).all()}
    assert corners == {(5, 5), (4, 5), (5, 7), (4, 7)}
    heights = side.lines[0].get_ydata()
    assert np.nanmin(heights) == 1 and side.get_ylim()[1] < np.nanmax(heights) < np.inf


def test_the_manuals_pictures_are_small():
    assert max(path.stat().st_size for path in ROOT.glob("docs/*.png")) < 300_000
