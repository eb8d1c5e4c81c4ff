import numpy as np
import pytest

from itn_tf.data.labelled import Labelled
from itn_tf.training.folds import fold_numbers
from itn_tf.training.shift import shift


@pytest.mark.parametrize("by_day", [False, True])
def test_the_shift_is_large_only_if_each_day_has_a_look_of_its_own(by_day):
    random, labels = np.random.default_rng(0), np.arange(200) // 50
    data = Labelled(random.integers(0, 256, (200, 4, 4, 1), np.uint8), labels, tuple("abcd"))
    looks = random.normal(size=(20, 64))[np.arange(200) // 10 if by_day else labels]
    found = shift(data, looks + random.normal(0, 0.3, (200, 64)), fold_numbers(data, 0))
    assert found > 0.4 if by_day else found == 0
