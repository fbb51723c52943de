import json

import pytest

from blur3d.errors import Blur3dError
from blur3d.io.receipts import SUFFIX, job_key, read_record, run_once, write_record


@pytest.mark.parametrize(
    "stored",
    [
        {"blur3d_receipt": 1},
        {"blur3d.robustness": 1},
        {"blur3d.robustness": 1, "check": job_key({"seed": 3})},
    ],
)
def test_older_records_open(tmp_path, stored):
    (tmp_path / "a.json").write_text(json.dumps(stored | {"seed": 3}))
    assert read_record(tmp_path / "a.json") == {"seed": 3}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"seed": 3', '"seed": 4', "damaged"),
        ("}", "", "damaged"),
        ("blur3d", "other", "damaged"),
        (": 1,", ": 2,", "newer"),
    ],
)
def test_a_changed_record_is_refused(tmp_path, old, new, cause):
    write_record(path := tmp_path / "a.json", {"seed": 3})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(Blur3dError, match=rf"a\.json .*{cause}"):
        read_record(path)


@pytest.mark.parametrize("name", ["part", SUFFIX])
@pytest.mark.parametrize("harm", [lambda file: file.unlink(), lambda file: file.write_text("b")])
def test_a_step_runs_again_only_if_its_files_were_harmed(tmp_path, name, harm):
    folder, runs = tmp_path / "step", []

    def step():
        runs.append(list(folder.iterdir()))
        (folder / "part").write_text("a")
        return {"run": len(runs)}

    assert run_once(folder, step) == run_once(folder, step) == {"run": 1}
    harm(folder / name)
    assert run_once(folder, step) == {"run": 2}
    assert runs == [[], []]
