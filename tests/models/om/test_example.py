import runpy
from pathlib import Path


def test_jpegs_are_classified_by_the_converted_model(tmp_path, capsys, warnings_logged):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "deploy_digits.py"))["deploy"](
        tmp_path
    )
    assert int(capsys.readouterr().out.splitlines()[-1].split()[0]) >= 18
    assert warnings_logged == []
