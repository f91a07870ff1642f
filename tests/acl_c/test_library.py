"""The table, what is built from it, and the library inside a running Python."""

import ctypes
import inspect
import subprocess
import sys

import numpy as np
import pytest

import acl
from npu_bridge.acl.core.tensors import FORMATS
from npu_bridge.acl.status import Status
from npu_bridge.acl_c import build, forwarding, table, values
from tests.acl.calls import ok, start_afresh
from tests.acl_c.conftest import STRICT

FUNCTIONS = list(map(table.prototype, table.named("function").values()))


@pytest.fixture
def library(built):
    start_afresh()
    yield ctypes.CDLL(str(built / "lib" / "libacl_dvpp.so"))
    start_afresh()


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_each_header_compiles_alone(built, language, standard):
    headers = list((built / "include").rglob("*.h"))
    command = ["gcc", "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", *headers]
    assert len(headers) >= 10
    # As the main file, a header is warned of for its unused constants.
    subprocess.run([*command, "-Wno-unused-const-variable"], check=True)


def test_structs_have_the_same_size_in_c_and_python(built):
    sizes = {name: ctypes.sizeof(values.c_type(name)) for name in table.named("struct")}
    source = "".join(f'_Static_assert(sizeof({name}) == {n}, "");' for name, n in sizes.items())
    command = ["gcc", "-xc", "-fsyntax-only", "-include", built / "include/acl/acl.h", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_the_constants_are_those_of_python():
    bodies = (entry.body for entry in table.entries() if entry.kind in ("constants", "enum"))
    known = table.numbered(
        " ".join(f"{k}={v}" for b in bodies for k, v in table.numbered(b).items())
    )
    wanted = {f"ACL_ERROR_{status.name}": status.value for status in Status}
    wanted |= {f"ACL_FORMAT_{name}": number for name, number in FORMATS.items()}
    assert wanted.items() <= known.items()


def test_each_row_passes_as_many_arguments_as_its_target_takes():
    for prototype in FUNCTIONS:
        if prototype.target not in (None, table.NATIVE):
            function = forwarding.CFunction(prototype)
            inspect.signature(function._target).bind(*function._readers)


def test_every_python_call_has_a_c_form():
    targets = {f.target for f in FUNCTIONS} | set(
        table.PATH.with_name("adapters.py")
        .read_text()
        .replace("(", " ")
        .replace("acl.", "")
        .split()
    )
    modules = {
        "": acl,
        **{f"{name}.": getattr(acl, name) for name in ("rt", "mdl", "media", "op", "blas", "prof")},
    }
    calls = {
        prefix + name
        for prefix, module in modules.items()
        for name, call in vars(module).items()
        if hasattr(call, "__wrapped__")
    }
    assert len(calls) > 150
    assert calls - targets == set()


def test_no_function_crashes_or_raises_on_nulls(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ok(acl.init())
    for function in FUNCTIONS:
        if function.name not in ("aclFinalize", "aclmdlLoadFromFile"):
            acl.rt.set_device(0)
            status = library[function.name](*[ctypes.c_void_p()] * len(function.parameters))
            message = acl.get_recent_err_msg()
            assert "INTERNAL_ERROR" not in message
            if function.target is None:
                assert message.startswith(f"{function.name} failed with 200006")
                assert status == (200006 if function.result == "aclError" else 0)


def test_a_running_python_shares_its_state_with_the_library(library):
    assert library.aclInit(None) == library.aclrtSetDevice(0) == 0
    stream = ctypes.c_void_p()
    assert library.aclrtCreateStream(ctypes.byref(stream)) == 0
    ok(acl.rt.destroy_stream(stream.value))


def test_float16_is_converted_as_numpy_does(library):
    widen = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_uint16)(("aclFloat16ToFloat", library))
    narrow = ctypes.CFUNCTYPE(ctypes.c_uint16, ctypes.c_float)(("aclFloatToFloat16", library))
    exact = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    np.testing.assert_array_equal(list(map(widen, range(2**16))), exact)
    ties = np.append((exact[:0x7BFF] + exact[1:0x7C00]) / 2, np.float32(65520))
    floats = np.concatenate([exact, ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    narrowed = np.array(list(map(narrow, floats.tolist())), np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(narrowed, floats.astype(np.float16))


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(build.BuildError, match=r"needs a C compiler.*apt install"):
        build.write_libraries(tmp_path)
    before = build.fingerprint()
    monkeypatch.setattr(build, "_libpython", lambda: tmp_path / "libpython.so")
    with pytest.raises(build.BuildError, match=r"shared libpython.*apt install"):
        build.write_libraries(tmp_path)
    assert build.fingerprint() != before


def test_the_fingerprint_needs_no_numpy():
    code = "import npu_bridge.acl_c.build as b; print(b.fingerprint(), 'numpy' in b.sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == [build.fingerprint(), "False"]
