import numpy as np
import pytest
from scipy.special import softmax

from itn_tf.backbones.tokens import condensed
from itn_tf.data.labelled import Labelled
from itn_tf.heads.patch import fit_patch
from itn_tf.heads.stacking import HeldOut, choose_stack, fit_stack
from itn_tf.heads.statistics import ClassStatistics

LABELS = np.arange(600) % 3
HELD, COUNTS = HeldOut(LABELS, np.arange(600)), np.full(3, 200)


def head(seed, strength, labels=LABELS):
    """Logits whose calibrated scale is `strength`."""
    noise = np.random.default_rng(seed).normal(size=(len(labels), labels.max() + 1))
    return strength * np.eye(labels.max() + 1)[labels] + noise


@pytest.mark.parametrize("seed", range(3))
def test_independent_evidence_adds_up_and_noise_gets_no_weight(seed):
    logits = {"a": head(seed, 1.5), "b": 10 * head(seed + 10, 1.5), "noise": head(seed + 20, 0)}
    stack = fit_stack(logits, {"a": 1, "b": 0.1, "noise": 1}, HELD, COUNTS)
    assert [stack.scales["a"], 10 * stack.scales["b"]] == pytest.approx([1.4, 1.4], abs=0.3)
    assert stack.scales.get("noise", 0) < 0.1
    probabilities = softmax(stack.logits(logits), 1)
    accuracy = np.mean(probabilities.argmax(1) == LABELS)
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.03) and accuracy > 0.85


def test_a_dear_network_is_dropped_in_a_tie_and_kept_if_it_helps():
    def chosen(dear):
        logits, needs = {"cheap": head(0, 1.5), "dear": dear}, {"cheap": ["s"], "dear": ["l"]}
        return set(choose_stack(logits, dict.fromkeys(logits, 1), HELD, COUNTS, needs, "ls").scales)

    assert chosen(head(0, 1.5)) == {"cheap"}
    assert chosen(head(1, 1.5)) == {"cheap", "dear"}


def test_a_rare_class_that_its_head_underrates_is_found_again():
    labels = np.repeat([0, 1], [1000, 20])
    logits = {"own": head(0, 2.5, labels) - [0, 3]}
    stack = fit_stack(logits, {"own": 2}, HeldOut(labels, np.arange(1020)), np.bincount(labels))
    fresh = {"own": head(1, 2.5, np.arange(2000) % 2) - [0, 3]}
    before, after = (z[1::2].argmax(1).mean() for z in (fresh["own"], stack.logits(fresh)))
    assert before < 0.5 and after > 0.85


@pytest.mark.parametrize("seed", range(2))
def test_the_patch_head_finds_one_marked_token_that_a_mean_would_lose(seed):
    random, labels = np.random.default_rng(seed), np.arange(300) % 3
    tokens = random.normal(size=(300, 64, 16)) + 5
    tokens[range(300), random.integers(64, size=300), labels] += 7
    tokens = tokens.reshape(300, 8, 8, 16).astype("f")
    pictures = Labelled(np.arange(90, dtype=np.uint8).reshape(-1, 1, 1, 1), labels[:90], (*"abc",))
    known = {"views": np.zeros((1, 90, 1)), "tokens": condensed(tokens[:90])[None]}
    head = fit_patch(ClassStatistics().with_pictures(pictures, **known), 0.1)
    found = head.logits(tokens[90:]).argmax(1)
    assert np.mean(head.condensed_logits(condensed(tokens[90:])).argmax(1) == found) > 0.95
    assert (
        np.mean(found == labels[90:]) > 0.9 > 0.7 > np.mean(tokens.mean((1, 2)).argmax(1) == labels)
    )
