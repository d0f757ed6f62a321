"""The installed wheel."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import allmesh
import pytest
from ranks import PATIENCE

PACKAGE = Path(allmesh.__file__).parent
PROGRAM = Path(sys.executable).parent / "allmesh"


def output(*command, **options):
    return subprocess.check_output(command, text=True, timeout=PATIENCE, **options)


def test_it_needs_no_system_library_but_libc():
    for binary in ("_core.abi3.so", "bin/allmesh", "lib/liballmesh.so.0"):
        loaded = re.findall(r"(\S+)\.so\S* => (\S+)", output("ldd", PACKAGE / binary))
        outside = {name for name, path in loaded if "/allmesh" not in path.split("-packages")[-1]}
        assert {"libc"} <= outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libz"}


def test_a_manylinux_wheel_has_renamed_libraries_with_their_licences():
    if "manylinux_2_28" not in importlib.metadata.distribution("allmesh").read_text("WHEEL"):
        pytest.skip("the wheel was built without --manylinux")
    bundled = [path.name for path in PACKAGE.with_name("allmesh.libs").iterdir()]
    names = [re.fullmatch(r"(?:lib)?(\w+)-[0-9a-f]{8}\.so.*", name)[1] for name in bundled]
    licences = " ".join(path.name for path in (PACKAGE / "licences").iterdir())
    assert {"sodium", "hwloc", "ssl"} <= set(names)
    assert [name for name in names if name.replace("crypto", "openssl") not in licences] == []


def test_it_needs_neither_pytorch_nor_numpy():
    script = "import allmesh, sys; print({'torch', 'numpy'} & set(sys.modules))"
    assert output(sys.executable, "-c", script) == "set()\n"


def test_the_program_runs_the_manuals_script(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (tmp_path / "hello.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    buffered = {name: text for name, text in os.environ.items() if name != "PYTHONUNBUFFERED"}
    lines = output(
        PROGRAM, "run", "-n", "2", sys.executable, "hello.py", cwd=tmp_path, env=buffered
    )
    assert sorted(lines.splitlines()) == [f"rank {rank} of 2: [2. 1.]" for rank in range(2)]
    assert allmesh.__version__ in output(PROGRAM, "info")
