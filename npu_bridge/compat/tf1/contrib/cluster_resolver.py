"""``tf.contrib.cluster_resolver``, which became ``tf.distribute.cluster_resolver``."""

import tensorflow.compat.v1 as tf

_resolvers = tf.distribute.cluster_resolver

ClusterResolver = _resolvers.ClusterResolver
GCEClusterResolver = _resolvers.GCEClusterResolver
KubernetesClusterResolver = _resolvers.KubernetesClusterResolver
SimpleClusterResolver = _resolvers.SimpleClusterResolver
SlurmClusterResolver = _resolvers.SlurmClusterResolver
TFConfigClusterResolver = _resolvers.TFConfigClusterResolver
TPUClusterResolver = _resolvers.TPUClusterResolver
UnionClusterResolver = _resolvers.UnionResolver
