"""``tf.contrib.stateless``."""

import tensorflow.compat.v1 as tf

stateless_multinomial = tf.random.stateless_multinomial
