"""Makes a failed import say what to install."""

from __future__ import annotations

from importlib.machinery import ModuleSpec

from npu_bridge.compat import imports

#: The extra ``zoo`` of setup.cfg, as "module" or "module=package".
_IN_THE_EXTRA = """
    IPython=ipython PIL=pillow contextlib2 cpuinfo=py-cpuinfo cv2=opencv-python-headless
    distutils=setuptools<81 easydict imageio jieba librosa lxml matplotlib mock munch nibabel nltk
    pandas pkg_resources=setuptools<81 prettytable progressbar=progressbar2 pyclipper pycocotools
    scipy sentencepiece shapely skimage=scikit-image sklearn=scikit-learn yaml=pyyaml
    tensorflow_addons=tensorflow-addons
"""
_OTHERS = """
    Cython=cython Levenshtein SimpleITK=simpleitk albumentations bs4=beautifulsoup4 click colorama
    colorlog deprecation humanfriendly pywt=pywavelets tables toposort transforms3d
    dateutil=python-dateutil dill editdistance fire future gensim gin=gin-config gym imgaug imutils
    joblib lmdb loguru medpy mpi4py natsort numba onnx openpyxl past=future plyfile pydot
    pylab=matplotlib regex sacrebleu seaborn soundfile spacy tabulate tensorboardX
    tensorflow_datasets=tensorflow-datasets tensorflow_hub=tensorflow-hub
    tensorflow_probability=tensorflow-probability tensorlayer tensorpack tflearn toml torch
    torchvision trimesh unidecode xlrd yacs
"""


def _table(entries: str) -> dict[str, str]:
    return {entry.split("=")[0]: entry.split("=")[-1] for entry in entries.split()}


IN_THE_EXTRA = _table(_IN_THE_EXTRA)
_PACKAGES = IN_THE_EXTRA | _table(_OTHERS)


def explain_missing(name: str, path: imports.SearchPath) -> ModuleSpec | None:
    """Raise an error with the pip command, if `name` is a known module that is not installed.

    Any other name may be a script's own module, or an unrelated package on PyPI.
    """
    remedy = _remedy(name)
    if remedy and imports.is_importing() and not imports.found_by_python(name, path):
        raise ModuleNotFoundError(f"No module named {name!r}. {remedy}", name=name)
    return None


def _remedy(name: str) -> str | None:
    if name not in _PACKAGES:
        return None
    extra = ", or install npu_bridge with its extra [zoo]." if name in IN_THE_EXTRA else ""
    return f"Run: pip install '{_PACKAGES[name]}'{extra}"
