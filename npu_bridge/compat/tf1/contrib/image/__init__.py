"""``tf.contrib.image``."""

from npu_bridge.compat.tf1.contrib.image.components import connected_components
from npu_bridge.compat.tf1.contrib.image.matching import bipartite_match
from npu_bridge.compat.tf1.contrib.image.projective import (
    angles_to_projective_transforms,
    compose_transforms,
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
    rotate,
    transform,
    translate,
    translations_to_projective_transforms,
)

__all__ = [
    "angles_to_projective_transforms",
    "bipartite_match",
    "compose_transforms",
    "connected_components",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "transform",
    "translate",
    "translations_to_projective_transforms",
]

SUBMODULES = {
    "ops.gen_image_ops": "tensorflow.python.ops.gen_image_ops",
    "python.ops.distort_image_ops": f"{__name__}.color",
    "python.ops.image_ops": __name__,
}
