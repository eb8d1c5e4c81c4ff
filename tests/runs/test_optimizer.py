import keras
import numpy as np
import tensorflow as tf

from itn_tf.runs.optimizer import FusedAdam, warm_cosine


def test_fused_adam_is_adamw_that_spares_vectors():
    random, rate = np.random.default_rng(0), warm_cosine(0.1, 40)
    starts = {"kernel": random.normal(size=(3, 4)), "bias": random.normal(size=4)}
    stock = keras.optimizers.AdamW(rate, 0.3, 0.8, 0.95)
    stock.exclude_from_weight_decay(var_names=["bias"])
    ends = []
    for optimizer in (stock, FusedAdam(rate, 0.8, 0.95, kernel_decay=0.3)):
        weights = [keras.Variable(v, dtype="float32", name=k) for k, v in starts.items()]
        for step in range(8):
            optimizer.apply([tf.sin(step + weight) for weight in weights], weights)
        ends.append(np.concatenate([weight.numpy().ravel() for weight in weights]))
    assert np.abs(ends[0][:12] - starts["kernel"].ravel()).max() > 0.1
    np.testing.assert_allclose(*ends, atol=1e-5)
