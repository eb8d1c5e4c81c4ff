from types import SimpleNamespace

import numpy as np

from itn_tf.fewshot.learner import Learner
from itn_tf.fewshot.methods import parse_method
from itn_tf.fewshot.settings import LearnSettings
from itn_tf.fewshot.support import Support


def test_selection_by_loss_by_accuracy_and_by_threshold():
    labels = np.repeat([0, 1], 5)
    sign = 1 - 2.0 * labels
    timid, sure, one_blunder, wrong = 0.01 * sign, sign, 3 * np.r_[-sign[0], sign[1:]], -sign
    scores = np.stack([wrong, timid, one_blunder, 5 * sure], 1)

    def chosen(name, scores=scores, against_rest=True, **settings):
        learner = SimpleNamespace(pictures=SimpleNamespace(scores=lambda _: scores))
        seen = Support(np.arange(10), labels, against_rest)
        found = Learner.choose(learner, parse_method(name), seen, LearnSettings(**settings))
        return list(map(list, found))

    assert chosen("combn:loss:2") == [[3, 2]]
    assert chosen("combn:accuracy:2") == [[3, 1]]
    assert chosen("combn", components=4, selection_threshold=0.95) == [[3, 1]]
    assert chosen("combn", selection_threshold=1) == [[3]]
    assert chosen("combn:threshold") == [[3, 1, 2]]
    assert chosen("combn:threshold", scores[:, :3]) == [[]]
    assert chosen("single", against_rest=False) == [[3], [0]]


def test_methods_that_use_more_labels_are_oracles():
    names = [
        "default",
        "combn",
        "pcbn:all",
        "pcbn:accuracy:3",
        "combn:threshold",
        "combn:loss@9:3",
        "max",
    ]
    assert [parse_method(name).is_oracle for name in names] == [False] * 3 + [True] * 4
