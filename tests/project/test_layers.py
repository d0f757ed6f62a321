"""Includes point down the layers, never up or across."""

import re

import pytest
from project import ROOT

# The folders of src/, lowest first. Those of one layer do not know each other.
LAYERS = [
    ["util"],
    ["os"],
    ["tensor", "topo"],
    ["reduce", "trace"],
    ["transport"],
    ["fault"],
    ["net", "task"],
    ["device"],
    ["bootstrap", "p2p", "coll"],
    ["comm"],
    ["mesh", "transfer", "checkpoint"],
]
# These still include a higher layer.
UNMOVED = {}
HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}
SOURCE = ROOT / "src"
FOLDERS = sorted(path.name for path in SOURCE.iterdir() if path.is_dir())


def private_includes(folder):
    """Each file of the folder, with each header of src/ that it includes by any spelling."""
    files = [path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".inc")]
    assert files
    for file in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.M):
            found = [path for path in (file.parent / name, SOURCE / name) if path.is_file()]
            if found and found[0].resolve().is_relative_to(SOURCE):
                yield file.name, found[0].resolve().relative_to(SOURCE)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_layer_includes_only_lower_ones(folder):
    assert folder in HEIGHT, "give the new folder its place in LAYERS"
    allowed = {folder} | {other for other in HEIGHT if HEIGHT[other] < HEIGHT[folder]}
    includes = [pair for pair in private_includes(SOURCE / folder) if pair[0] not in UNMOVED]
    assert [(file, header) for file, header in includes if header.parts[0] not in allowed] == []


@pytest.mark.parametrize("folder", ["include", "cli", "python", "examples", "bench"])
def test_users_see_only_the_public_headers(folder):
    """The launcher alone may use private code, through one header."""
    launcher = SOURCE / "bootstrap/launcher.h"
    shared = {
        pair for pair in private_includes(ROOT / "cli/launch") if SOURCE / pair[1] == launcher
    }
    assert set(private_includes(ROOT / folder)) <= (shared if folder == "cli" else set())
