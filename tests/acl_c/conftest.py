import subprocess
from pathlib import Path

import pytest

from npu_bridge.acl_c import build

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with include/ and lib/, whose name needs quoting."""
    folder = tmp_path_factory.mktemp("c") / 'a "é" b'
    build.write_headers(folder / "include")
    build.write_libraries(folder / "lib")
    return folder


@pytest.fixture(scope="session")
def program(built):
    """Run a scenario of scenarios.cc, with no variable set. It must end with `code`."""
    source, binary, lib = Path(__file__).with_name("scenarios.cc"), built / "run", built / "lib"
    flags = [f"-I{built}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-pthread"]
    libraries = ["-lacl_dvpp", "-lacl_cblas", "-lascendcl", "-ldl"]
    subprocess.run(
        ["g++", "-std=c++11", *STRICT, source, *flags, *libraries, "-o", binary], check=True
    )

    def run(scenario, folder, code=0, env=None):
        options = {"capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run([binary, scenario], cwd=folder, env=env or {}, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run
