import re
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "port_transformer.py"


def test_the_transformer_trains_as_in_float32_with_the_written_list(tmp_path, capfd):
    runpy.run_path(str(EXAMPLE))["port"](tmp_path)
    printed = capfd.readouterr().out
    exact, mixed, mended = map(float, re.findall(r": loss ([\d.]+)", printed))
    assert exact < 0.1 < 1 < mixed
    assert abs(mended - exact) < 0.1 * exact
    assert re.findall(r"overflow in \S+ \((\w+)\)", printed) == ["Square"]
    assert "no culprit" in printed.splitlines()[-2]
