"""Includes and calls point down the layers, never up or across, and only os/ calls the kernel."""

import functools
import re

import pytest
from project import BUILD, ROOT, symbols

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
SUFFIXES = (".c", ".h", ".inc", ".cpp", ".hpp", ".cu")
# What other folders may take from outside the library: the compiler's own, the C library's memory,
# text and locks, and the libraries for JSON, hashes and cryptography.
NO_SYSTEM_CALL = (
    r"am_.*|_.*|(mem|str|json_|XXH|crypto_|sodium_|randombytes_).*|pthread_(mutex|cond|rwlock).*"
    r"|pthread_(atfork|once)|malloc|calloc|realloc|aligned_alloc|free|bcmp|v?[as]n?s?printf|sscanf"
    r"|qsort(_r)?|bsearch|fnmatch|getenv|(new|free)locale|inet_pton|open_memstream|fclose|ferror|dlerror"
)
HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}
SOURCE = ROOT / "src"
FOLDERS = sorted(path.name for path in SOURCE.iterdir() if path.is_dir())


def private_includes(folder):
    """Each file of the folder, with each header of src/ that it includes by any spelling."""
    files = [path for path in folder.rglob("*") if path.suffix in SUFFIXES]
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
    includes = private_includes(SOURCE / folder)
    assert [(file, header) for file, header in includes if header.parts[0] not in allowed] == []


@pytest.mark.parametrize("folder", ["include", "cli", "python", "examples", "bench"])
def test_users_see_only_the_public_headers(folder):
    """The launcher alone may use private code, through one header."""
    launcher = SOURCE / "bootstrap/launcher.h"
    shared = {
        pair for pair in private_includes(ROOT / "cli/launch") if SOURCE / pair[1] == launcher
    }
    assert set(private_includes(ROOT / folder)) <= (shared if folder == "cli" else set())


def objects_of(folder):
    """The library's object files that were built from the folder's present sources."""
    built = BUILD / "src/CMakeFiles/allmesh_objects.dir"
    paths = (built / f"{path.relative_to(SOURCE)}.o" for path in (SOURCE / folder).rglob("*.c"))
    return [path for path in paths if path.exists()]


@functools.cache
def needs_of(folder):
    return {
        (path.name, name)
        for path in objects_of(folder)
        for name in symbols(path, "--undefined-only")
    }


def test_a_layer_calls_only_lower_ones():
    """Public functions too, whose headers every layer may include."""
    homes = {
        name: folder
        for folder in FOLDERS
        for path in objects_of(folder)
        for name in symbols(path, "--defined-only", "--extern-only")
    }
    assert homes["am_all_reduce"] == "comm"
    upward = [
        (folder, file, name)
        for folder in FOLDERS
        for file, name in needs_of(folder)
        if homes.get(name, folder) != folder and HEIGHT[homes[name]] >= HEIGHT[folder]
    ]
    assert upward == []


def test_only_os_makes_system_calls():
    assert ("socket.c.o", "epoll_ctl") in needs_of("os")
    assert not re.fullmatch(NO_SYSTEM_CALL, "epoll_ctl")
    others = {need for folder in FOLDERS if folder != "os" for need in needs_of(folder)}
    assert sorted(need for need in others if not re.fullmatch(NO_SYSTEM_CALL, need[1])) == []


def test_the_manual_has_these_layers():
    rows = re.findall(r"^\| (`src/.*?) \|", (ROOT / "docs/design.md").read_text(), re.M)
    listed = [sorted(re.findall(r"`src/(\w+)/`", row)) for row in rows]
    assert listed == [sorted(layer) for layer in reversed(LAYERS)]
