"""Files that the release wrote still open whole. record.py made them."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from interrupted_sync import WEIGHTS, sources
from program import BUILD, json_output
from syncing import CHUNK, files_in, sync

STORED = Path(__file__).parent / "ee7d4b6"


def test_the_plan_the_progress_and_the_trace_exports():
    command = [BUILD / "bin/stored_forms", "print"]
    printed = subprocess.check_output(command, cwd=STORED, text=True)
    assert printed == (STORED / "stored-forms.txt").read_text()


def check_holds(now, then, place="report"):
    """A report may gain keys."""
    if isinstance(then, dict):
        for key in then:
            check_holds(now[key], then[key], f"{place}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            check_holds(*pair, f"{place}[{index}]")
    else:
        assert now == pytest.approx(then), place


def test_the_trace_file():
    then = json.loads((STORED / "report.json").read_text())
    del then["verdict"]  # a sentence, whose wording may change
    check_holds(json_output("report", STORED / "trace.json"), then)


@pytest.mark.parametrize("form", ["folder", "file"])
def test_a_sync_resumes_from_the_partial_file(tmp_path, form):
    source, name = sources(tmp_path / "source")[form]
    with tarfile.open(STORED / f"partial-{form}.tar.gz") as archive:
        archive.extractall(tmp_path / "dest")
    (partial,) = (tmp_path / "dest").glob(".*/v1-*")
    held = partial.stat().st_size // CHUNK * CHUNK
    assert 0 < held < len(WEIGHTS)
    assert sync(source, tmp_path / "dest" / name, 2) == [len(WEIGHTS) - held]
    assert list(files_in(tmp_path / "dest").values()) == [WEIGHTS]
