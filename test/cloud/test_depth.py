"""Depth images against REP 118 and the pinhole model, pixel by pixel, on both backends."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, Pipeline, Scan, TwistTrack
from test.support import assert_same, points, real_sweep

K = np.array([[61.3, 0, 30.7], [0, 59.1, 22.2], [0, 0, 1]])
SHAPE = 47, 63
ORGANIZED = {"voxel.mode": "none", "output.organized": True}
EDGES = {**ORGANIZED, "depth.edge_angle": math.radians(10)}


def millimetres(seed=0, shape=SHAPE):
    rng = np.random.default_rng(seed)
    return (rng.integers(300, 6000, shape) * (rng.random(shape) > 0.1)).astype(np.uint16)


def pixel_by_pixel(depth, k=K):
    """In float32 and in depth_image_proc's order: offset times depth times a constant."""
    f = np.float32
    unit = f(0.001 if depth.dtype.kind == "u" else 1)
    xyz = np.full((*depth.shape, 3), np.nan, f)
    with np.errstate(all="ignore"):
        for (v, u), value in np.ndenumerate(depth):
            if value != 0 if depth.dtype.kind == "u" else np.isfinite(value):
                x = (f(u) - f(k[0, 2])) * f(value) * f(float(unit) / k[0, 0])
                y = (f(v) - f(k[1, 2])) * f(value) * f(float(unit) / k[1, 1])
                xyz[v, u] = x, y, f(value) * unit
    return xyz


def odd_metres():
    depth = millimetres() / np.float32(1000)
    odd = [np.nan, np.inf, -np.inf, 0, -0.0, -1.5, 1e-41, 2e-38, 3e38, 1e-7]
    rng = np.random.default_rng(1)
    return np.where(rng.random(SHAPE) < 0.3, rng.choice(odd, SHAPE), depth).astype(np.float32)


@pytest.mark.parametrize("depth", [millimetres(), odd_metres()], ids=["uint16", "float32"])
def test_the_points_are_those_of_the_pinhole_model_bit_for_bit(run, depth):
    cloud, expected = Cloud.from_depth(depth, K, None, 5, "optical"), pixel_by_pixel(depth)
    assert (cloud.height, cloud.width, cloud.stamp_ns, cloud.frame_id) == (*SHAPE, 5, "optical")
    assert cloud.xyz().tobytes() == expected.tobytes()
    settings = {**ORGANIZED, "filter.drop_zeros": False}
    assert_same(run(cloud, settings), run(Cloud.from_numpy(expected, 5, "optical"), settings))
    run(cloud, EDGES)


def test_the_points_project_back_onto_their_pixels():
    depth = millimetres()
    xyz = Cloud.from_depth(depth, K).xyz()[depth.ravel() > 0]
    u, v, _ = K @ (xyz / xyz[:, 2:]).T
    np.testing.assert_allclose(np.stack([v, u], 1), np.argwhere(depth), atol=1e-4)
    np.testing.assert_allclose(xyz[:, 2], depth[depth > 0] / 1000, rtol=1e-6)


def test_a_real_cameras_cloud_comes_back_from_its_depths():
    theirs = real_sweep("rgbd_people")[0]
    xyz = theirs.xyz().reshape(theirs.height, theirs.width, 3)
    v, u = np.nonzero(np.isfinite(xyz[..., 2]))
    (fx, cx), (fy, cy) = (
        np.polyfit(xyz[v, u, axis] / xyz[v, u, 2].astype(float), pixel, 1)
        for axis, pixel in enumerate((u, v))
    )
    ours = Cloud.from_depth(xyz[..., 2], [fx, 0, cx, 0, fy, cy, 0, 0, 1])
    np.testing.assert_allclose(ours.xyz(), theirs.xyz(), atol=1e-5)


def test_any_byte_order_stride_or_float_gives_the_same_points():
    depth, metres = millimetres(), odd_metres()
    padded = np.zeros((SHAPE[0], SHAPE[1] + 5), np.uint16)
    padded[:, :-5] = depth
    forms = {
        "u": (depth, [depth.astype(">u2"), padded[:, :-5], depth.T.copy().T, depth[..., None]]),
        "f": (metres, [metres.astype(">f4"), metres.astype(np.float64)]),
    }
    for plain, others in forms.values():
        for other in others:
            assert Cloud.from_depth(other, K).data.tobytes() == pixel_by_pixel(plain).tobytes()


def test_colour_becomes_pcls_packed_rgb(run):
    color = np.random.default_rng(2).integers(0, 256, (*SHAPE, 3), np.uint8)
    cloud = Cloud.from_depth(millimetres(), K, color)
    red, green, blue = color.reshape(-1, 3).T.astype(np.uint32)
    result = run(cloud, {"voxel.mode": "none"}, indices=True)
    packed = result.cloud.to_numpy()["rgb"].view(np.uint32)
    assert np.array_equal(packed, (red << 16 | green << 8 | blue)[result.indices])
    voxels = {"voxel.leaf_size": 0.5}
    assert_same(run(cloud, voxels), run(cloud.unprojected(), voxels))


def test_depth_images_merge_with_a_lidar_and_serve_every_output(run):
    lidar = Cloud.from_numpy(points(np.random.default_rng(3).uniform(-4, 4, (999, 3))))
    clouds = [Cloud.from_depth(millimetres(), K), lidar, Cloud.from_depth(odd_metres()[:9], K)]
    settings = {"outputs.names": ["scan"], "outputs.scan.output.type": "scan"}
    for order in (clouds, clouds[::-1], clouds[1:] + clouds[:1]):
        ours = run.merge(order, settings)
        assert all("data" not in vars(c) for c in order if c.is_depth), "the host made the points"
        plain = run.merge([c.unprojected() if c.is_depth else c for c in order], settings)
        assert_same(ours, plain)
        assert_same(ours.outputs["scan"], plain.outputs["scan"])


def test_a_camera_finds_a_low_box_on_the_floor_through_every_stage(run):
    base_from_optical = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.5], [0, 0, 0, 1.0]])
    down = (np.arange(SHAPE[0])[:, None] - K[1, 2]) / K[1, 1] + np.zeros(SHAPE)
    depth = np.where(down > 0.1, 0.5 / down, np.inf)
    box = (depth > 2) & (down * 2 > 0.2) & (np.abs(np.arange(SHAPE[1]) - 31) < 6)  # 0.3 m high
    cloud = Cloud.from_depth(np.where(box, 2, depth), K, None, 0, "optical")
    settings = {"transform.target_frame": "base", "voxel.leaf_size": 0.02, "ground.mode": "plane"}
    settings.update({"outliers.mode": "radius", "normals.neighbors": 8, "output.order": "morton"})
    settings.update({"outputs.names": ["scan", "grid"], "outputs.scan.output.type": "scan"})
    settings.update({"outputs.grid.output.type": "grid", "outputs.grid.grid.size": 8.0})
    result = run(cloud, settings, base_from_optical)
    assert_same(result, run(cloud.unprojected(), settings, base_from_optical))
    assert len(result.cloud) > 30 and np.allclose(result.cloud.xyz()[:, 0], 2)
    assert result.outputs["scan"].scan.ranges.min() == pytest.approx(2, abs=0.01)
    grid = result.outputs["grid"].grid
    ahead = grid.origin[0] + (np.nonzero(grid.data == 100)[1] + 0.5) * grid.resolution
    assert len(ahead) and np.abs(ahead - 2).max() <= grid.resolution and (grid.data == 0).any()


def test_an_image_needs_no_point_times_to_be_deskewed(run):
    wall = np.full(SHAPE, 2000, np.uint16)
    rising = TwistTrack([0, 10**8, 2 * 10**8], [[0, 0, 1.0]] * 3, [[0, 0, 0]] * 3)
    scans = [Scan(Cloud.from_depth(wall, K, None, ns), motion=rising) for ns in (0, 10**8)]
    settings = {"voxel.mode": "none", "deskew.source": "twist", "deskew.on_missing": "drop"}
    result = run.merge(scans, settings)
    assert (result.stats.deskew, result.stats.warnings) == ("corrected", ())
    np.testing.assert_allclose(result.cloud.xyz()[:, 2], np.repeat([2.0, 2.1], wall.size), 1e-6)


@pytest.mark.parametrize("scale", [np.uint16(1), np.float32(0.001)], ids=["uint16", "float32"])
def test_only_pixels_that_hang_between_two_surfaces_are_removed(run, scale):
    depth = np.full(SHAPE, 4000, np.uint16)
    depth[10:20, 10:20] = 1000  # a box
    depth[:, 40] = 1500  # a pole one pixel wide
    depth[5, 50] = 700  # a speck
    depth[30:, :30] = np.linspace(4000, 1500, 17)[:, None]  # a floor, at a shallow angle
    depth[3, 3] = 0
    hanging = np.zeros(SHAPE, bool)
    depth[10:20, 20], depth[10:20, 21], depth[9, 10:20] = 2000, 3000, 2500
    hanging[10:20, 20:22] = hanging[9, 10:20] = True
    cloud = Cloud.from_depth(depth * scale, K)
    gone = np.isnan(run(cloud, EDGES).cloud.xyz()[:, 2]).reshape(SHAPE)
    assert np.array_equal(gone, hanging | (depth == 0))
    assert run(cloud, ORGANIZED).stats.points_out == depth.size - 1


def test_a_reused_buffer_and_odd_sizes(run):
    depth = run.pipeline.empty(SHAPE, np.uint16)
    cloud = Cloud.from_depth(depth, K)
    for value in (1000, 2000):
        depth[:] = value
        assert set(run(cloud).cloud.xyz()[:, 2]) == {value / 1000}
    for shape in ((0, 0), (0, 5), (1, 1), (1, 7), (7, 1), (2, 2)):
        result = run(Cloud.from_depth(np.full(shape, 900, np.uint16), K), EDGES)
        assert result.stats.points_out == math.prod(shape)


def test_it_is_a_cloud_like_any_other():
    cloud = Cloud.from_depth(millimetres(), K)
    moved = pickle.loads(pickle.dumps(replace(cloud, stamp_ns=7)))
    assert moved.is_depth and moved.stamp_ns == 7
    assert moved.to_numpy().tobytes() == cloud.data.tobytes()
    with pytest.raises(CloudError, match="exceed max_points"):
        Pipeline({"backend": "numpy", "max_points": 10, "on_overflow": "drop"}).process(cloud)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros((4, 4, 3), np.uint8), K), r"uint16 millimetres.*not uint8 of shape \(4, 4, 3\)"),
        ((np.zeros((4, 4), np.int32), K), "not int32"),
        ((millimetres(), np.eye(4)), "3x3"),
        ((millimetres(), np.zeros((3, 3))), "not a calibration: fx 0"),
        ((millimetres(), K * np.nan), "not a calibration"),
        ((millimetres(), K.T), "transposed"),
        ((millimetres(), "k"), "must be arrays"),
        ((millimetres(), K, np.zeros((4, 4, 3), np.uint8)), "aligned with the depth"),
        ((millimetres(), K, np.zeros((*SHAPE, 3))), "must be uint8"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(CloudError, match=cause):
        Cloud.from_depth(*arguments)


def test_an_image_that_was_uploaded_early_gives_the_same(run):
    clouds = [Cloud.from_depth(millimetres(seed), K) for seed in (4, 5)]
    plain = run.merge(clouds)
    run.pipeline.prefetch(clouds[1])
    assert_same(run.call("merge", clouds), plain)
