import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from itn_tf import ITN
from itn_tf.data.pixels import centred
from itn_tf.warps.claims import claims
from itn_tf.warps.limits import ClassLimits
from itn_tf.warps.policy import WarpPolicy
from itn_tf.warps.search import RangeSearch
from itn_tf.warps.settings import WarpSettings
from tests.helpers import tiny_backbone

ARROW = np.array([-1, 1, 0.55 + 0.4j, 1, 0.55 - 0.4j])
each_seed = pytest.mark.parametrize("seed", range(5))


def learn_policy(*arguments):
    return RangeSearch(*arguments).for_training()


def drawn(points, random, degrees=0):
    """A dark line through complex `points`, of some size and in some place."""
    image = Image.new("L", (32, 32), int(random.integers(140, 256)))
    turn = random.uniform(7, 11) * np.exp(1j * np.radians(degrees))
    points = complex(*random.uniform(13, 19, 2)) + turn * np.array(points)
    ImageDraw.Draw(image).line([(p.real, p.imag) for p in points], fill=0, width=2)
    return np.asarray(image)[..., None]


def arrows(seed, symmetric=10, each=20):
    """Classes 0 and 1 point left and right. Each of the others is its own mirror image."""
    random = np.random.default_rng(seed)
    halves = random.uniform(0.2, 1, (symmetric, 3)) + 1j * random.uniform(-1, 1, (symmetric, 3))
    lines = [-ARROW, ARROW, 1j * ARROW, *([*half, *-half[::-1].conj()] for half in halves[1:])]
    labels = np.repeat(range(len(lines)), each)
    return np.stack([drawn(lines[label], random) for label in labels]), labels


def star(rays):
    return np.outer(np.exp(2j * np.pi * np.arange(rays) / rays), [0, 1]).ravel()


def relit_twins(seed, difference):
    """Classes 0 and 1 differ by the colour `difference` alone. The others are in any light."""
    random, labels = np.random.default_rng(seed), np.repeat(range(6), 20)
    lines = [ARROW, ARROW, 1j * ARROW, star(3), star(6), [-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]]
    ink = np.stack([drawn(lines[label], random) == 0 for label in labels])
    light = random.normal(0, 2, (len(labels), 1, 1, 3))
    light[labels == 1] += difference
    light[labels > 1] += random.uniform(-30, 30, (80, 1, 1, 3)) + random.uniform(
        -40, 40, (80, 1, 1, 1)
    )
    return (150 - 70 * ink + light).astype(np.uint8), labels


def factors(policy, parameter, classes):
    return policy.factors(np.arange(classes))[:, policy.warp.parameters.index(parameter)]


@pytest.mark.parametrize(("seed", "symmetric"), [*((seed, 10) for seed in range(5)), (5, 60)])
def test_one_mirrored_pair_is_not_mirrored_and_the_other_classes_are(seed, symmetric):
    policy = learn_policy(*arrows(seed, symmetric), WarpSettings(warp="mirror"), seed)
    assert policy.ranges.mirror_share == 0.5
    assert policy.limited() == {"0": {"mirror": 0}, "1": {"mirror": 0}}


def test_a_stated_range_holds_for_every_class():
    stated = WarpSettings(warp="mirror,lighting", mirror_share=0.5)
    assert factors(learn_policy(*arrows(0), stated, 0), "mirror", 12).all()


@each_seed
def test_two_poses_of_one_shape_are_not_turned_into_each_other(seed):
    random, labels = np.random.default_rng(seed), np.repeat(range(8), 30)
    ring, bar = np.exp(np.linspace(0, 2j * np.pi, 20)), np.array([-1, 1])
    lines = [
        ARROW,
        1j * ARROW,
        ring,
        [*ring[::5], 1],
        star(3),
        star(8),
        ring[:13],
        1.3 * bar,
    ]
    angles = np.where(labels < 2, 0, random.uniform(0, 360, len(labels)))
    images = np.stack([drawn(lines[c], random, a) for c, a in zip(labels, angles, strict=True)])
    limits = ClassLimits(images, labels, WarpSettings(max_rotation=180), ["max_rotation"], seed)
    first, second, *others = limits.widest("max_rotation")
    assert 15 <= first == second < 45 and set(others) == {np.inf}


@pytest.mark.parametrize(("name", "change"), [("max_zoom", (0.65, 0)), ("max_shift", (1, 0.9))])
def test_classes_that_differ_only_in_size_or_place_are_limited_and_no_others(name, change):
    random, labels = np.random.default_rng(0), np.repeat(range(6), 20)
    lines = [star(3), change[0] * star(3) + change[1], ARROW, 1j * ARROW, star(6), [-1, 1, 1j]]
    images = []
    for label in labels:
        points = 16 + 16j + 8 * np.array(lines[label]) + complex(*random.normal(0, 0.4, 2))
        ImageDraw.Draw(image := Image.new("L", (32, 32))).line(
            [(p.real, p.imag) for p in points], 255, 2
        )
        images.append(np.asarray(image)[..., None])
    policy = learn_policy(np.stack(images), labels, WarpSettings(warp="affine"), 0)
    limited, most = policy.class_ranges(name), {"max_zoom": 1.25, "max_shift": 0.13}[name]
    assert all(limited.get(own, policy.ranges.range(name)) < most for own in "01")
    assert set(limited) <= set("01")


def test_claims_name_the_limited_classes_and_two_policies_claim_what_both_cover():
    still = {"max_shear": 0, "max_zoom": 1, "max_shift": 0, "warp": "affine,mirror"}
    classes = ("6", {"rotation": 0.375}), ("9", {"rotation": 0.375, "mirror": 0}), ("1", {})
    narrow = WarpPolicy(WarpSettings(max_rotation=40, mirror_share=0.5, **still), classes)
    assert list(claims(narrow).values()) == [
        "turns of ±40°, but ±15° for 6 and 9",
        "mirroring, but not for 9",
    ]
    wide = WarpPolicy(WarpSettings(max_rotation=180, **still), (("1", {"rotation": 0.1}),))
    both = narrow.within(wide)
    assert claims(both) == {"max_rotation": "turns of ±40°, but ±15° for 6 and 9, ±18° for 1"}


@each_seed
@pytest.mark.parametrize("difference", [(20, 20, 20), (12, -12, 0)], ids=["brightness", "tint"])
def test_classes_that_differ_only_in_lighting_stay_apart(seed, difference):
    images, labels = relit_twins(seed, difference)
    policy = learn_policy(images, labels, WarpSettings(warp="lighting"), seed)

    def confused(policy):
        twins, truth = images[:40].repeat(5, 0), labels[:40].repeat(5)
        relit = policy.warp.pixels(twins, policy.draw(truth, np.random.default_rng(0)))
        colours = relit.mean((1, 2))
        return 1 - LinearDiscriminantAnalysis().fit(colours, truth).score(colours, truth)

    assert confused(policy) < 0.05 and confused(WarpPolicy(policy.ranges)) > 0.15
    assert set(policy.limited()) == {"0", "1"}


def test_a_pattern_and_its_negative_are_not_inverted():
    images, labels = arrows(0)
    images[labels == 1] = images[labels == 0][::-1]
    is_negative = np.where(labels < 2, labels, np.arange(len(labels)) % 2).astype(bool)
    images[is_negative] = 255 - images[is_negative]
    policy = learn_policy(images, labels, WarpSettings(warp="lighting"), 0)
    assert policy.ranges.inversion_share == 0.5
    assert factors(policy, "inversion", 12).tolist() == [0, 0] + [1] * 10


def test_digits_need_no_limits(digits):
    settings = WarpSettings(warp="affine,mirror,lighting")
    policy = learn_policy(digits["x_train"], digits["y_train"], settings, 0)
    assert not policy.limited() and not policy.ranges.mirror_share


def test_limits_follow_the_names_and_an_unknown_class_gets_the_strictest():
    classes = ("a", {"rotation": 0.5}), ("b", {"rotation": 0.25, "mirror": 0}), ("c", {})
    stored = WarpPolicy(WarpSettings(warp="affine,mirror"), classes).to_json()
    policy = WarpPolicy.from_json(stored).with_classes(["c", "new", "a"])
    found = policy.factors(np.array([0, 1, 2, -1, 3]))[:, [0, 1, 6]]
    strictest = [0.25, 1, 0]
    assert found.tolist() == [[1, 1, 1], strictest, [0.5, 1, 1], strictest, strictest]


@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1, 2], [0, 0, 1], [0, 0, 3, 3], [0, 0, 1, 2]])
def test_too_little_to_go_by_gives_no_limits(labels):
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 3, 40, 3), np.uint8)
    assert not learn_policy(
        images, np.array(labels), WarpSettings(warp="mirror,lighting"), 0
    ).limited()


def test_itn_trains_within_the_limits_and_saving_keeps_them(tmp_path):
    keras.utils.set_random_seed(0)
    images, labels = arrows(0)
    model = ITN(tiny_backbone(), 12, method="itn_ng", warp="mirror", clean_share=0)
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(images, labels, epochs=40, verbose=0)
    fresh, truth = arrows(1, symmetric=1, each=50)
    assert np.mean(np.argmax(model(fresh), 1)[:100] == truth[:100]) > 0.8
    model.save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    for given, expected in [(tf.constant(labels), range(2, 12)), (None, [])]:
        warped, _ = model.transform(centred(images), tf.constant([0, 0]), given)
        is_mirrored = np.abs(warped - centred(images)).max((1, 2, 3)) > 0.1
        assert set(labels[is_mirrored]) == set(expected)
