"""The expected pixels are those of SciPy 1.2.1."""

import configparser
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from npu_bridge.compat.libraries import packages, scipy_images

LAUNCH = [sys.executable, "-m", "npu_bridge", "run"]


def test_bytescale_stretches_and_rounds():
    assert scipy_images.bytescale(np.array([-1, 0, 0.5, 3])).tolist() == [0, 64, 96, 255]
    assert scipy_images.bytescale(np.array([3, 9], np.uint8)).tolist() == [3, 9]


@given(arrays(np.int8, 5, elements=st.integers(-128, 127), unique=True))
def test_bytescale_keeps_the_order_and_fills_the_range(values):
    scaled = scipy_images.bytescale(np.sort(values)).tolist()
    assert scaled == sorted(scaled)
    assert (scaled[0], scaled[-1]) == (0, 255)


def test_imresize_stretches_floats_to_bytes():
    resized = scipy_images.imresize(np.array([[0.0, 1], [2, 3]]), (1, 4))
    assert (resized.dtype, resized.tolist()) == (np.uint8, [[85, 106, 149, 170]])


@pytest.mark.parametrize(("size", "shape"), [(50, (5, 10)), (1.5, (15, 30)), ([6, 7], (6, 7))])
def test_imresize_reads_a_size_by_its_type(size, shape):
    assert scipy_images.imresize(np.zeros((10, 20, 3)), size).shape == (*shape, 3)


def test_a_saved_image_reads_back(tmp_path):
    pixels = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
    scipy_images.imsave(path := tmp_path / "a.png", pixels)
    np.testing.assert_array_equal(scipy_images.imread(path), pixels)
    grey = pixels @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(scipy_images.imread(path, flatten=True), grey, rtol=1e-5)


def test_imrotate_turns_counterclockwise():
    square = np.arange(4, dtype=np.uint8).reshape(2, 2)
    np.testing.assert_array_equal(scipy_images.imrotate(square, 90), np.rot90(square))


@pytest.mark.parametrize(
    ("shape", "interp", "message"),
    [((5, 5, 1), "nearest", "3 or 4 channels"), ((5,), "nearest", "axes"), ((5, 5), "x", "interp")],
)
def test_bad_input_is_named(shape, interp, message):
    with pytest.raises(ValueError, match=message):
        scipy_images.imresize(np.zeros(shape), 50, interp)


def test_the_launcher_amends_libraries_as_they_are_imported(tmp_path):
    script = """
import sys
assert not {"scipy", "PIL", "h5py"} & set(sys.modules)
import h5py, scipy
from PIL import Image
from scipy.misc import comb
from scipy.ndimage import imread
from scipy.sparse.linalg.eigen.arpack import eigsh
from sklearn.externals import joblib

scipy.misc.imsave("a.png", [[0.0, 1.0]])
with h5py.File("a.h5", "w") as file:
    file["x"] = imread("a.png")
    print(file["x"].value, comb(4, 2), Image.ANTIALIAS == Image.LANCZOS)
print(eigsh(scipy.sparse.diags([1.0, 2, 3]), 1)[0].round(), joblib.__name__)
"""
    done = subprocess.run([*LAUNCH, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[[  0 255]] 6.0 True\n[3.] joblib\n", done.stderr


def test_a_script_of_the_same_name_is_left_alone(tmp_path):
    (tmp_path / "scipy.py").write_text("print('mine')")
    done = subprocess.run([*LAUNCH, "-c", "import scipy"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"mine\n")


@pytest.mark.parametrize("path", ["show.py", "./show.py"])
def test_a_script_knows_its_path_as_it_was_typed(tmp_path, path):
    (tmp_path / "show.py").write_text("print(__file__)")
    command = [*LAUNCH, "bash", "-c", f"python3 -u {path}; python3 -m show"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [path, str(tmp_path / "show.py")], done.stderr


def test_habits_of_2020(tmp_path):
    script = """
import fractions, random, threading, xml.etree.ElementTree as tree
import numpy as np, pytest
assert (int(np.array([2.6])), float(np.array([[0.5]])), "%d" % np.ones(1)) == (2, 0.5, "1")
with pytest.raises(TypeError):
    float(np.zeros(2))
with pytest.raises(TypeError, match="immutable"):
    np.ndarray.other = 1
a = np.zeros((2, 2)); a.itemset((0, 1), 3); a.itemset(2, 4); a[1, 1] = np.array([5.0])
assert (a.tolist(), a.ptp()) == ([[0, 3], [4, 5]], 5)
assert np.float32 in np.sctypes["float"] and np.issubsctype(a, np.floating) and np.ComplexWarning
assert random.sample({7}, 1) == [7] and random.randint(3.0, 3) == 3 and fractions.gcd(4, 6) == 2
assert threading.current_thread().isAlive()
import array, base64, json, math
random.seed(np.int64(7)); assert random.random() == random.Random(7).random()
letters = list("abcd"); random.shuffle(letters, lambda: 0.3); assert letters == list("dcab")
assert json.loads("[1]", encoding="utf-8") == [1] and math.factorial(3.0) == 6
assert base64.decodestring(b"YQ==") == array.array("B", [97]).tostring()
open("lines", "wb").write(b"a\\r\\n"); assert open("lines", "rU").read() == "a\\n"
assert not np.zeros(0) and np.ones(1) and a.astype("float_").dtype == float
assert sum(np.uint8([200, 200])) == 400 and np.uint8(1) - 2 == -1 and np.uint8(1) << 8 == 256
assert json.dumps(np.float32(1) / 2) == "0.5" and type(np.float32(1) + np.float32(1)) is np.float32
assert type(eval(compile("np.float32(1) / 2", "/site-packages/library.py", "eval"))) is np.float32
assert (np.float32(2) * np.ones(1, "f")).dtype == "f" and [1] * np.int32(2) == np.int32(2) * [1]
from numpy.core.fromnumeric import product, sum as numpy_sum
from numpy.lib.function_base import append
from numpy.lib.npyio import loadtxt
assert (product, numpy_sum, append, loadtxt) == (np.prod, np.sum, np.append, np.loadtxt)
assert [e.tag for e in tree.fromstring("<a><b/></a>").getchildren()] == ["b"]

from scipy import integrate, signal
assert integrate.simps([0, 1, 4]) == pytest.approx(8 / 3) and signal.gaussian(3, 1)[1] == 1
from sklearn.cross_validation import train_test_split
from sklearn.cluster import KMeans
from sklearn.datasets.base import load_files
from sklearn.metrics.classification import confusion_matrix
assert confusion_matrix([0], [0], [0, 1]).shape == (2, 2)
from scipy.misc.pilutil import imresize
from sklearn.manifold import TSNE
from sklearn.utils.linear_assignment_ import linear_assignment
assert (TSNE(n_iter=300).get_params()["max_iter"], KMeans(2, n_jobs=4).n_clusters) == (300, 2)
assert linear_assignment(np.array([[9, 1], [1, 9]])).tolist() == [[0, 1], [1, 0]]
from sklearn.utils.class_weight import compute_class_weight
assert compute_class_weight("balanced", np.arange(2), [0, 0, 1]).tolist() == [0.75, 1.5]
import h5py
h5py.File("new.h5").create_group("a")
from PIL import Image, ImageDraw, ImageFont
font = ImageFont.load_default()
assert ImageDraw.Draw(Image.new("L", (9, 9))).textsize("ab", font) == font.getsize("ab") > (0, 0)

import importlib.util, sys, types
sys.meta_path.append(types.SimpleNamespace(find_module=lambda *args: None))
assert importlib.util.find_spec("xlrd") is None
with pytest.raises(ModuleNotFoundError, match="pip install 'beautifulsoup4'") as caught:
    import bs4.element
assert caught.value.name == "bs4"
"""
    done = subprocess.run([*LAUNCH, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_message_for_a_missing_module_knows_the_extra(request):
    setup = configparser.ConfigParser()
    setup.read(request.config.rootpath / "setup.cfg")
    listed = setup["options.extras_require"]["zoo"].strip().splitlines()
    known, wanted = (
        {re.split("[<>=]", package)[0] for package in group}
        for group in (packages.IN_THE_EXTRA.values(), listed)
    )
    assert known == wanted


@pytest.mark.long
def test_the_libraries_of_the_extra(tmp_path):
    script = """
import imageio, librosa, matplotlib.pyplot as plt, networkx, numpy as np, pandas, skimage.io
from cv2 import cv2
from skimage import color, measure, morphology, segmentation, transform
grey = np.float32([[-1, 0], [1, 3]])
imageio.imwrite("a.png", grey[..., None]); skimage.io.imsave("b.png", grey)
imageio.mimsave("c.gif", [grey, -grey], fps=2)
assert imageio.imread("a.png").tolist() == cv2.imread("b.png", 0).tolist() == [[0, 64], [127, 255]]
assert imageio.imread("a.png", as_gray=True).dtype == np.float32
rgb = np.ones((8, 8, 3))
assert measure.compare_ssim(rgb, rgb, multichannel=True) == 1
assert round(measure.compare_psnr(rgb, rgb * 0.9, 1)) == 20
assert transform.rescale(rgb, 2, multichannel=True).shape == (16, 16, 3)
assert morphology.dilation(color.rgb2grey(rgb), selem=np.ones((3, 3))).shape == (8, 8)
assert color.label2rgb(segmentation.slic(rgb, 1), rgb, kind="mix").min() == 1
assert plt.cm.get_cmap("jet", 4).N == 4
canvas = plt.figure(figsize=(1, 1), dpi=4).canvas
canvas.draw()
assert len(canvas.tostring_rgb()) == 48
assert len(networkx.from_numpy_matrix(grey)) == 2
open("t", "w").write("a  b\\n1 2")
assert list(pandas.read_csv("t", delim_whitespace=True).drop("a", 1)) == ["b"]
assert librosa.filters.mel(16000, 64, 4).shape == (4, 33)
assert librosa.stft(np.zeros(256), 64).shape[0] == 33
assert plt.hist([0, 1], 1, normed=True)[0] == 1
plt.grid(b=True)
assert list(pandas.io.parsers.read_table("t", delim_whitespace=True)) == ["a", "b"]
imageio.v2.imsave("d.png", grey)
from imageio.core.functions import imread
assert imread("d.png", as_gray=True).tolist() == [[0, 64], [127, 255]]
assert color.colorconv.rgb2grey is color.rgb2gray

import numba
assert numba.njit(lambda x: np.sum(np.asarray(x)))(np.ones(3)) == 3

# No module of a library is left with the function that another of them has amended.
import importlib, sys
from npu_bridge.compat import libraries
for name in {*libraries._PATCHES, *libraries.imaging.MULTICHANNEL, *libraries.renamed.MODULES}:
    importlib.import_module(name)
members = {
    f"{name}.{key}": value
    for name, module in list(sys.modules.items())
    if not name.startswith(("builtins", "npu_bridge", "__main__"))
    for key, value in getattr(module, "__dict__", {}).items()
}
def is_ours(value):
    if type(value) is type(is_ours):
        return "compat/libraries/" in value.__code__.co_filename and hasattr(value, "__wrapped__")
    return type(value) is libraries.bindings.Proxy and value.__module__.startswith("numpy")
stock = {}
for value in filter(is_ours, members.values()):
    while is_ours(value):
        value = value.__wrapped__
        stock[id(value)] = value
assert len(stock) > 50
assert [path for path, value in members.items() if id(value) in stock] == []
"""
    done = subprocess.run([*LAUNCH, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
