import numpy as np
import pytest

from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.shift import shift
from itn_tf.heads.statistics import ClassStatistics


@pytest.mark.parametrize("by_day", [False, True])
def test_the_shift_is_large_only_if_each_day_has_a_look_of_its_own(by_day):
    random, labels = np.random.default_rng(0), np.arange(200) // 50
    data = Labelled(random.integers(0, 256, (200, 4, 4, 1), np.uint8), labels, tuple("abcd"))
    looks = random.normal(size=(20, 64))[np.arange(200) // 10 if by_day else labels]
    found = shift(
        ClassStatistics().with_pictures(data, looks + random.normal(0, 0.3, (1, 200, 64)))
    )
    assert found > 0.4 if by_day else found == 0
