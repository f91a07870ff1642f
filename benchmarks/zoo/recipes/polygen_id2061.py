# Sonnet asks for tensorflow-probability 0.8, which rejects the annotations of TensorFlow 2.22.
PACKAGES = ["dm-sonnet==1.36", "tensor2tensor==1.14.0", "tensorflow-probability==0.25.0"]


def prepare() -> str:
    return "python train.py --training_steps=3"
