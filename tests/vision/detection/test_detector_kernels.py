import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage, signal

from monoloc.lab.training.descent import compute_gradients, initialize_layers
from monoloc.vision.detection.cascade import build_window_mlp
from monoloc.vision.detection.conv_net import compute_activations
from monoloc.vision.detection.linear_svm import compute_invariant_features, create_invariant_window
from monoloc.vision.detection.polar_window import PolarWindow
from monoloc.vision.detection.pyramid import compute_patch_cells
from monoloc.vision.detection.verifier import (
    build_verifier,
    build_verifier_indices,
    get_verifier_shapes,
)
from monoloc_kernels.fourier_hog import HARMONIC_ORDERS, NOISE_FLOOR, compute_harmonic_cells
from monoloc_kernels.gather_gemm import gather_matmul
from monoloc_kernels.poses import assign_nms_clusters, merge_poses, regress_pose
from monoloc_kernels.verifier import run_verifier
from monoloc_kernels.window_scan import run_mlp
from support.face_clips import load_portraits

RNG = np.random.default_rng


def create_noise(*shape):
    return RNG(0).integers(256, size=shape, dtype=np.uint8)


def compute_reference_cells(gray, max_order):
    """Compute the harmonic cells with per-pixel trigonometry and explicit convolutions."""
    pixels = gray.astype(float)
    gradient = pixels[1:-1, 2:] - pixels[1:-1, :-2] + 1j * (pixels[2:, 1:-1] - pixels[:-2, 1:-1])
    fields = [abs(gradient) * np.exp(1j * m * np.angle(gradient)) for m in range(max_order + 1)]
    planes = [fields[0].real, *(part for field in fields[1:] for part in (field.real, field.imag))]
    triangle = np.array([1, 3, 5, 7, 7, 5, 3, 1]) / 32
    pooled = [signal.convolve2d(p, np.outer(triangle, triangle), "valid")[::4, ::4] for p in planes]
    binomial = np.array([1, 4, 6, 4, 1]) / 16
    energy = signal.convolve2d(pooled[0], np.outer(binomial, binomial), "same")
    return np.stack(pooled / (energy + NOISE_FLOOR), axis=1)


@given(st.integers(10, 60), st.integers(10, 150), st.sampled_from([4, 6]), st.integers(0, 3))
def test_harmonic_cells_match_reference_convolution(height, width, max_order, margin):
    images, orders = create_noise(2, height, width), tuple(range(1, max_order + 1))
    for gray, cells in zip(images, compute_harmonic_cells(images, orders, margin), strict=True):
        expected = np.pad(compute_reference_cells(gray, max_order), [(margin,), (0,), (margin,)])
        np.testing.assert_allclose(cells, expected, atol=2e-4)


def test_ring_coefficients_match_reference_convolution():
    window, cells = (
        PolarWindow(3),
        compute_harmonic_cells(create_noise(1, 50, 50), HARMONIC_ORDERS, 0)[0],
    )
    centre = np.ravel_multi_index((5, 0, 6), cells.shape)
    actual = window.compute_coefficients(window.gather_cells(cells, np.array([centre])))[0]
    x = np.arange(-3, 4) + 1j * np.arange(-3, 4)[:, None]
    ring = np.maximum(0, 1 - abs(abs(x) - 2)) * np.exp(-3j * np.angle(x))
    field = cells[:, 3] + 1j * cells[:, 4]
    expected = signal.convolve2d(field, ring[::-1, ::-1] / np.linalg.norm(ring), "same")[5, 6]
    assert actual[2, np.flatnonzero(window.angular_orders == 3)[1]] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_invariant_features_are_unchanged_by_90_degree_rotations(quarter_turns):
    gray, pose = create_noise(80, 80), np.array([[40 + 40j, 24]])
    upright, rotated = (
        compute_invariant_features(np.ascontiguousarray(image), pose, create_invariant_window())
        for image in (gray, np.rot90(gray, quarter_turns))
    )
    np.testing.assert_allclose(rotated, upright, atol=1e-4)


@given(st.floats(0, 360))
def test_invariant_features_change_little_under_any_rotation(roll_deg):
    face, pose = load_portraits()[0], np.array([[100 + 100j, 100]])
    rolled = ndimage.rotate(face, roll_deg, reshape=False, order=1, mode="nearest")
    upright, rotated, other = (
        compute_invariant_features(gray, pose, create_invariant_window())
        for gray in (face, rolled, np.roll(face, 40, 0))
    )
    assert np.linalg.norm(rotated - upright) < 0.35 * np.linalg.norm(other - upright)


@pytest.mark.parametrize("aspect", [1, 2])
def test_steered_mlp_on_rotated_image_matches_upright_output(aspect):
    window, gray, pose = PolarWindow(3, aspect), create_noise(80, 80), np.array([[40 + 40j, 24]])
    layers = initialize_layers([(window.feature_count, 16), (16, 16)], RNG(0))
    cells = compute_patch_cells(gray, pose, 6, HARMONIC_ORDERS)
    features = window.compute_features(window.gather_cells(*cells))
    expected = np.maximum(features @ layers[0][1:] + layers[0][0], 0) @ layers[1][1:] + layers[1][0]
    np.testing.assert_allclose(
        run_mlp(build_window_mlp(window, layers, 0.0), *cells), expected, atol=1e-4
    )
    clockwise = compute_patch_cells(
        np.ascontiguousarray(np.rot90(gray, -1)), pose, 6, HARMONIC_ORDERS
    )
    steered = build_window_mlp(PolarWindow(3, aspect, rotation=1j), layers, 0.0)
    np.testing.assert_allclose(run_mlp(steered, *clockwise), expected, atol=1e-4)


@example(1, 768, 64, True)
@given(st.integers(0, 20), st.integers(1, 1200), st.sampled_from([16, 32, 48, 64]), st.booleans())
def test_gather_matmul_matches_numpy(count, inputs, units, rectified):
    rng, lower_bound = RNG(0), 0.0 if rectified else -np.inf
    values, layer = (
        rng.standard_normal(500, np.float32),
        initialize_layers([(inputs, units)], rng)[0],
    )
    starts, offsets = rng.integers(100, 400, count), rng.integers(-100, 100, inputs)
    expected = np.maximum(values[starts[:, None] + offsets] @ layer[1:] + layer[0], lower_bound)
    actual = gather_matmul(values, starts, offsets, layer[1:], layer[0], lower_bound)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_verifier_matches_reference_convolutions():
    layers, patches = initialize_layers(get_verifier_shapes(), RNG(0)), create_noise(1, 66, 66)
    image = compute_harmonic_cells(patches, HARMONIC_ORDERS, 0)[-1].swapaxes(1, 2)
    for layer, (kernel_size, stride) in zip(
        layers, [(3, 1), (3, 2), (3, 1), (4, 1), (1, 1)], strict=True
    ):
        filters = layer[1:].T.reshape(layer.shape[1], kernel_size, kernel_size, -1)
        sums = (
            np.dstack([signal.correlate(image, f, "valid", "direct") for f in filters]) + layer[0]
        )
        image = np.maximum(sums[::stride, ::stride], 0)
    outputs = run_verifier(build_verifier(layers, 1.0), patches[0])
    np.testing.assert_allclose(outputs, sums.ravel(), atol=1e-4)


def test_gradients_match_finite_differences():
    rng, layer_indices, cells = (
        RNG(0),
        build_verifier_indices(4),
        compute_harmonic_cells(create_noise(4, 66, 66), HARMONIC_ORDERS, 0),
    )
    layers, labels = (
        initialize_layers(get_verifier_shapes(), rng),
        np.array([[1], [0], [0], [0]], np.float32),
    )

    def compute_loss(depth, change):
        changed = [layer + change if n == depth else layer for n, layer in enumerate(layers)]
        logits = compute_activations(changed, layer_indices, cells)[-1][:, :1].astype(float)
        return np.sum(np.logaddexp(0, logits) - labels * logits)

    for depth, gradient in enumerate(compute_gradients(layers, layer_indices, cells, labels)):
        step = 1e-3 * gradient / np.linalg.norm(gradient)
        measured = (compute_loss(depth, step) - compute_loss(depth, -step)) / 2e-3
        assert measured == pytest.approx(np.linalg.norm(gradient), rel=0.03)


def test_nms_keeps_poses_that_differ_in_position_or_size():
    poses = np.array([[0, 20], [5, 22], [30, 20], [2, 50]], complex)
    heads, clusters = assign_nms_clusters(poses, np.array([3, 4, 1, 2], np.float32), 0.5, 1.6)
    assert heads.tolist() == [1, 3, 2]
    assert clusters.tolist() == [0, 0, 2, 1]


def test_merge_poses_weights_by_softmax_and_omits_opposite_roll():
    poses = np.array([[100, 20], [0, 20], [4j, 24], [2, -20]], complex)
    merged = merge_poses(poses, np.log([0.5, 3, 1, 2], dtype=np.float32))
    np.testing.assert_allclose(merged, [[1j, 21], [100, 20]], rtol=1e-6)


def test_regress_pose_shifts_along_the_axis_and_clips_the_outputs():
    centre, axis = regress_pose(10 + 10j, 20j, np.array([0, 0.5, -3, np.log(2), -1], np.float32))
    assert centre == pytest.approx(30 + 20j)
    assert axis == pytest.approx(40j * np.exp(-1j))
