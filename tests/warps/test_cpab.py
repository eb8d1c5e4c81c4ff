import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.integrate import solve_ivp

from itn_tf import ITN, register_warp
from itn_tf.warps.cpab import CPAB, flow
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings
from itn_tf.warps.tessellation import field_basis, triangle_of
from tests.helpers import photo, tiny_backbone


def random_field(seed, cells, border):
    basis = field_basis(cells, border)
    return np.tensordot(np.random.default_rng(seed).uniform(-1, 1, len(basis)), basis, 1)


def velocity(field, points, cells):
    matrices = field[triangle_of(*tf.constant(points), cells).numpy()]
    return np.einsum("nij,jn->in", matrices, np.vstack([points, np.ones(points.shape[1])]))


def flowed(field, points, cells):
    return np.squeeze(
        flow(tf.constant(field[None]), *tf.constant(points[:, None, None]), cells, 16)
    )


@pytest.mark.parametrize(
    ("cells", "sizes"), [(2, [26, 20, 14]), (3, [50, 34, 34]), (4, [82, 58, 62])]
)
def test_the_basis_has_the_known_dimension(cells, sizes):
    assert [len(field_basis(cells, border)) for border in ("none", "open", "closed")] == sizes


@pytest.mark.parametrize(("border", "margin"), [("closed", 0), ("open", 0.4)])
def test_fields_have_no_jumps(border, margin):
    random, field = np.random.default_rng(0), random_field(0, 3, border)
    for start, end in random.uniform(-margin, 1 + margin, (20, 2, 2)):
        line = np.linspace(start, end, 2000).T
        assert np.abs(np.diff(velocity(field, line, 3))).max() < 2e-3


@pytest.mark.parametrize(("cells", "border"), [(2, "closed"), (3, "open")])
def test_the_flow_agrees_with_an_ode_solver_and_is_invertible(cells, border):
    field, points = random_field(1, cells, border), np.random.default_rng(2).random((2, 40))
    solved = solve_ivp(
        lambda _, p: velocity(field, p.reshape(2, -1), cells).ravel(),
        (0, 1),
        points.ravel(),
        rtol=1e-6,
    )
    moved = flowed(field, points, cells)
    assert np.abs(moved - points).max() > 0.03
    np.testing.assert_allclose(moved, solved.y[:, -1].reshape(2, -1), atol=5e-4)
    np.testing.assert_allclose(flowed(-field, moved, cells), points, atol=1e-3)


@pytest.mark.parametrize("size", [0.3, 0.6, 1.5])
def test_a_warp_takes_enough_steps_to_be_undone_within_a_fifth_of_a_pixel(size):
    family, random = CPAB(WarpSettings(max_deformation=size)), np.random.default_rng(0)
    amounts, (x, y) = (
        tf.constant(random.uniform(-1, 1, (8, 14))),
        random.uniform(-16, 16, (2, 8, 9, 9)),
    )
    there = family.source(amounts, tf.constant(x), tf.constant(y), (32, 32))
    assert np.abs(there[0] - x).max() > size
    np.testing.assert_allclose(family.source(-amounts, *there, (32, 32)), [x, y], atol=0.2)


def test_gradients_of_a_composed_warp_agree_with_finite_differences():
    random, warp = np.random.default_rng(0), Warp(WarpSettings(warp="affine,cpab"))
    image, amounts = (
        tf.constant(random.random((1, 4, 5, 1))),
        tf.constant(random.uniform(-1, 1, (1, 20))),
    )
    analytic, numeric = tf.test.compute_gradient(
        tf.function(lambda a: warp(image, a)), [amounts], 1e-7
    )
    assert np.abs(analytic[0]).max(0).min() > 5e-4
    np.testing.assert_allclose(analytic[0], numeric[0], atol=1e-5)


def test_composed_families_equal_one_after_the_other():
    image = tf.constant(np.asarray(photo(0, 60, 80))[None] / 255, tf.float32)
    amounts = tf.constant(np.random.default_rng(0).uniform(-1, 1, (1, 20)), tf.float32)
    affine, cpab, both = (Warp(WarpSettings(warp=w)) for w in ("affine", "cpab", "affine,cpab"))
    in_turn = cpab(affine(image, amounts[:, :6]), amounts[:, 6:])
    reversed_turn = affine(cpab(image, amounts[:, 6:]), amounts[:, :6])
    gaps = [np.abs(both(image, amounts) - other).mean() for other in (in_turn, reversed_turn)]
    assert gaps[0] < 1e-3 < gaps[1] / 3


def test_the_adversary_learns_through_cpab_and_a_users_own_family(digits, tmp_path):
    class Wave:
        parameters = ("wave",)

        def source(self, amounts, x, y, size):
            return x + 2 * amounts[:, :, None] * tf.sin(y / 3), y

    register_warp("wave", lambda settings: Wave())
    model = ITN(tiny_backbone(), 10, method="itn_ng", warp="cpab,wave")
    model.compile()
    model.train_on_batch(digits["x_train"][:16], digits["y_train"][:16])
    bias = model.adversary.layers[-2].bias.numpy()
    assert bias.shape == (2 * 15,) and (bias != 0).all()
    model.save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").warp.parameters[-1] == "wave"
