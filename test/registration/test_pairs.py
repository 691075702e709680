"""`Registration` against simulated truth, finite differences and small_gicp."""

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, Registration
from gpu_cloud_node.geometry import exp_twist, poses
from gpu_cloud_node.tools.simulation import rigid, room, street
from test.registration.scenes import (
    CORRIDOR,
    PLANE,
    assert_near,
    error,
    moved,
    returns,
    views,
)
from test.support import real_sweep

STEP = rigid((0.7, 0.2, 0.05), (0.01, -0.01, 0.05))


@pytest.fixture(scope="module")
def registration(backend):
    with Registration({"backend": backend}) as registration:
        yield registration
        assert registration.backend == backend


@pytest.fixture(scope="module")
def pair():
    return views(street(), STEP)


def halves(name, truth):
    """Two random halves of a real sweep, which share no point, at a known pose."""
    xyz = returns(real_sweep(name)[0])
    chosen = np.random.default_rng(0).random(len(xyz)) < 0.5
    return moved(xyz[chosen], np.linalg.inv(truth)), xyz[~chosen]


@pytest.mark.parametrize("size", [0, 1e-7, 9e-4, 0.01, 1.0])
def test_poses_agree_with_the_array_versions(size):
    twist = np.array([0.5 * size, -size, 0.3 * size, 1.0, -2.0, 3.0])
    pose = poses.exp(twist)
    assert np.allclose(pose, exp_twist(twist[None])[0], rtol=0, atol=1e-9)
    assert np.allclose(poses.log(pose), twist, rtol=0, atol=1e-9)
    there = poses.exp(poses.adjoint(STEP) @ twist)
    assert np.allclose(there, STEP @ pose @ poses.inverse(STEP), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("scene", "beams"), [(street(), 16), (street(5), 64), (room(), 32)])
def test_it_finds_the_true_pose(registration, scene, beams):
    result = registration.align(*views(scene, STEP, beams))
    assert_near(result.transform, STEP, 0.005, 0.04)
    assert result.converged and not result.degenerate
    assert 0.5 * result.samples < result.inliers <= result.samples


@pytest.mark.parametrize("name", ["velodyne_vlp16", "hesai_32", "ouster_os2_128_xyzi"])
def test_real_sweeps_converge_from_a_metre_and_five_degrees(registration, name):
    clouds = [Cloud.from_numpy(xyz) for xyz in halves(name, STEP)]
    for axis, direction in np.random.default_rng(1).normal(size=(3, 2, 3)):
        offset = poses.exp(np.r_[np.radians(5) * axis / np.linalg.norm(axis), 0, 0, 0])
        offset[:3, 3] = direction / np.linalg.norm(direction)
        result = registration.align(*clouds, STEP @ offset)
        assert_near(result.transform, STEP, 0.005, 0.05)
        assert result.converged and not result.degenerate


def test_it_is_as_accurate_as_small_gicp(registration):
    small_gicp = pytest.importorskip("small_gicp")
    errors, truth = [], rigid((0.3, 0.1, 0), (0, 0, 0.02))
    for name in ("velodyne_vlp16", "hesai_32", "ouster_os1_128_0"):
        source, target = halves(name, truth)
        ours = registration.align(Cloud.from_numpy(source), Cloud.from_numpy(target)).transform
        errors.append(
            [error(p, truth) for p in (ours, small_gicp.align(target, source).T_target_source)]
        )
    ours, theirs = np.mean(errors, axis=0)
    assert (ours <= theirs).all()


@pytest.mark.parametrize("cell", [0.25, 1.0], ids=["large scene", "small scene"])
def test_gradient_and_hessian_match_finite_differences(backend, cell):
    registration = Registration({"backend": backend, "registration.cell_size": cell})
    rng, centre = np.random.default_rng(0), np.array([3.0, -2.0, 1.0])
    faces = rng.uniform(-3, 3, (2, 3, 3000, 3))  # three plates, too far apart to share a window
    for axis in range(3):
        faces[:, axis, :, axis] = 9.1
    source, target = faces.reshape(2, -1, 3) * np.array([0.9, 1.0])[:, None, None]
    source[source > 8] = 9.1
    clouds = [Cloud.from_numpy(xyz + centre) for xyz in (source, target)]

    def at(pose, change):
        return registration.linearize(*clouds, pose @ poses.exp(change))

    changes = np.eye(6) * 2e-5
    near = poses.exp(np.array([1, -2, 1, 5, 8, -6]) * 1e-3)
    slopes = np.array([at(near, d).cost - at(near, -d).cost for d in changes]) / 4e-5
    assert np.allclose(slopes, at(near, np.zeros(6)).gradient, atol=0.01 * np.abs(slopes).max())
    # Gauss-Newton's Hessian is the true one where the residuals vanish.
    here = np.eye(4)
    curvature = np.array([at(here, d).gradient - at(here, -d).gradient for d in changes]) / 4e-5
    hessian = at(here, np.zeros(6)).hessian
    scale = np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal()))
    assert np.abs((curvature - hessian) / scale).max() < 0.01


def test_the_result_holds_the_linearization_at_its_pose(registration, pair):
    result = registration.align(*pair)
    hessian, gradient, cost = registration.linearize(*pair, result.transform)
    assert np.allclose(hessian, result.hessian, rtol=1e-4) and cost == pytest.approx(result.cost)
    assert np.abs(np.linalg.solve(hessian, gradient)).max() < 5e-4


@pytest.mark.parametrize(("scene", "fixed"), [(CORRIDOR, [1, 2]), (PLANE, [2])])
@pytest.mark.parametrize("beams", [16, 64])
def test_an_open_direction_is_flagged_and_keeps_the_guess(registration, scene, fixed, beams):
    result = registration.align(*views(scene, STEP, beams), rigid((0.3, 0, 0)))
    assert result.degenerate
    assert result.transform[0, 3] == pytest.approx(0.3, abs=0.02)
    assert result.transform[fixed, 3] == pytest.approx(STEP[fixed, 3], abs=0.01)


@pytest.mark.parametrize("radius", [2, 4, 8])
@pytest.mark.parametrize("fov", [15, 45])
def test_the_yaw_in_a_round_room_is_open(registration, radius, fov):
    yaw, pitch = np.meshgrid(np.arange(512) * np.pi / 256, np.radians(np.linspace(-fov, fov, 32)))
    rays = np.stack([np.cos(yaw), np.sin(yaw), np.tan(pitch)], axis=-1).reshape(-1, 3)
    ranges = np.minimum(radius, np.where(rays[:, 2] < 0, -1, 3) / rays[:, 2])
    noises = np.random.default_rng(0).normal(0, 0.02, (2, len(rays)))
    clouds = [Cloud.from_numpy(rays * (ranges + noise)[:, None]) for noise in noises]
    guess = rigid(rpy=(0, 0, 0.1))
    result = registration.align(*clouds, guess)
    assert result.degenerate
    assert error(result.transform, guess)[1] < 0.5


def test_clouds_that_do_not_belong_together_never_converge(registration, pair):
    source, target = pair
    noise = Cloud.from_numpy(np.random.default_rng(0).uniform(-10, 10, (20000, 3)))
    other_noise = Cloud.from_numpy(np.random.default_rng(1).uniform(-10, 10, (20000, 3)))
    for clouds, guess in [
        (pair, rigid((500, 0, 0))),
        (pair, rigid(rpy=(0, 0, 0.8))),
        ((views(room(), STEP)[0], target), None),
        ((source, noise), None),
        ((other_noise, noise), None),
    ]:
        result = registration.align(*clouds, guess)
        assert not result.converged and np.isfinite(result.transform).all()


@pytest.mark.parametrize("count", [0, 1, 20])
def test_too_few_points_give_the_guess_back(registration, pair, count):
    few = Cloud.from_numpy(pair[0].xyz()[::300][:count])
    for clouds in ((few, pair[1]), (pair[1], few)):
        result = registration.align(*clouds, STEP)
        assert result.degenerate and not result.converged
        assert np.allclose(result.transform, STEP) and np.isfinite(result.hessian).all()


def test_utm_coordinates_lose_nothing(registration, pair):
    far = rigid((512345.678, 5412345.678, 321.0))
    source, target = (Cloud.from_numpy(moved(cloud.xyz(), far)) for cloud in pair)
    local, back = registration.align(*pair).transform, np.linalg.inv(far)
    both = registration.align(source, target)
    assert both.converged and not both.degenerate
    assert_near(back @ both.transform @ far, local, 1e-5, 1e-4)
    assert_near(back @ registration.align(pair[0], target, far).transform, local, 1e-5, 1e-4)


def test_holes_stray_values_and_other_fields_change_nothing(registration, pair):
    xyz = np.insert(pair[0].xyz(), [0, 5, 5], [[np.nan] * 3, [0] * 3, [np.inf, 0, 1]], axis=0)
    rows = np.zeros(len(xyz), [(name, "<f8") for name in ("normal_x", "x", "y", "z")])
    rows["x"], rows["y"], rows["z"] = xyz.T
    expected = registration.align(*pair).transform
    assert np.array_equal(registration.align(Cloud.from_numpy(rows), pair[1]).transform, expected)
    huge = Cloud.from_numpy(np.vstack([pair[1].xyz(), [[1e30, 0, 0], [0, -1e300, 0]]]))
    assert_near(registration.align(pair[0], huge).transform, STEP, 0.005, 0.04)


def test_poses_repeat_exactly_and_agree_between_backends(registration, pair):
    first = registration.align(*pair)
    registration.align(*reversed(pair))
    second = registration.align(*pair)
    assert np.array_equal(first.transform, second.transform)
    assert np.array_equal(first.hessian, second.hessian)
    twin = Registration({"backend": "numpy"}).align(*pair)
    assert_near(first.transform, twin.transform, 1e-6, 1e-5)
    assert (first.inliers, first.iterations) == (twin.inliers, twin.iterations)
    assert np.allclose(first.hessian, twin.hessian, rtol=1e-4)


@pytest.mark.parametrize("guess", [np.eye(3), STEP.T, STEP * np.nan, np.diag([2, 2, 2, 1]), "x"])
def test_a_bad_guess_is_named(registration, pair, guess):
    with pytest.raises(CloudError, match="guess"):
        registration.align(*pair, guess)


def test_a_closed_one_says_so(backend, pair):
    registration = Registration({"backend": backend})
    registration.close()
    with pytest.raises(RuntimeError, match="closed"):
        registration.align(*pair)
