"""Each way in which a user's program can take the installed library."""

import re
import shlex

import pytest
from project import (
    BUILD,
    CONSUMER,
    GREETING,
    HEADERS,
    ROOT,
    STRICT,
    VERSION,
    attempt,
    build_project,
    needed_libraries,
    on_two_ranks,
    output,
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards."""
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library_folder(prefix):
    (library,) = prefix.rglob("liballmesh.so")
    return library.parent


def pkg_config(prefix, *options):
    path = library_folder(prefix) / "pkgconfig"
    return shlex.split(output("pkg-config", *options, "allmesh", PKG_CONFIG_PATH=path))


def run_installed(prefix, program):
    return on_two_ranks(program, prefix / "bin/allmesh", LD_LIBRARY_PATH=library_folder(prefix))


def test_only_the_public_headers_and_the_program_are_installed(prefix):
    assert {path.relative_to(prefix) for path in prefix.rglob("*.h")} == {
        path.relative_to(ROOT) for path in HEADERS
    }
    assert {path.name for path in (prefix / "bin").iterdir()} - {"allmesh-bench-cuda"} == {
        "allmesh"
    }


def test_pkg_config_tells_the_version(prefix):
    assert pkg_config(prefix, "--modversion") == [VERSION]


@pytest.mark.parametrize("compiler", [["cc"], ["c++", "-xc++"]], ids=["c", "c++"])
def test_pkg_config_links_the_shared_library(prefix, tmp_path, compiler):
    flags = pkg_config(prefix, "--cflags", "--libs")
    output(*compiler, CONSUMER / "main.c", *flags, "-o", tmp_path / "main")
    assert "liballmesh" in needed_libraries(tmp_path / "main")
    assert run_installed(prefix, tmp_path / "main") == GREETING


def test_pkg_config_links_a_static_program(prefix, tmp_path):
    flags = ["-static", "-DUSE_CHECKPOINTS", *pkg_config(prefix, "--static", "--cflags", "--libs")]
    output("cc", CONSUMER / "main.c", *flags, "-o", tmp_path / "main")
    assert needed_libraries(tmp_path / "main") == set()
    assert run_installed(prefix, tmp_path / "main") == GREETING


def test_find_package(prefix, tmp_path):
    build_project(CONSUMER, tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DVERSION={VERSION}")
    assert "liballmesh" in needed_libraries(tmp_path / "with_shared")
    assert "liballmesh" not in needed_libraries(tmp_path / "with_static")
    assert on_two_ranks(tmp_path / "with_shared") == GREETING
    assert on_two_ranks(tmp_path / "with_static") == GREETING


def test_find_package_refuses_an_older_library(prefix, tmp_path):
    done = attempt("cmake", CONSUMER, "-B", tmp_path, "-DVERSION=99", CMAKE_PREFIX_PATH=prefix)
    assert done.returncode != 0
    assert f"version: {VERSION}" in done.stderr


def test_the_program_in_the_readme(prefix, tmp_path):
    block = re.search(r"^```c\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    assert block, "README.md has no C block"
    flags = pkg_config(prefix, "--cflags", "--libs")
    output("cc", "-std=c11", *STRICT, "-xc", "-", *flags, "-o", tmp_path / "main", stdin=block[1])
    assert run_installed(prefix, tmp_path / "main").strip()
