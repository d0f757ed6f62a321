"""A project that holds allmesh's source, and takes it with add_subdirectory."""

import re

import pytest
from project import (
    BUILD,
    CONSUMER,
    GREETING,
    ROOT,
    VERSION,
    build_project,
    needed_libraries,
    on_two_ranks,
    output,
    symbols,
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A unity build with allmesh's defaults, in which any two files would share a batch."""
    folder = tmp_path_factory.mktemp("vendored")
    build_project(
        CONSUMER,
        folder,
        f"-DVENDORED={ROOT}",
        "-DCMAKE_UNITY_BUILD=ON",
        "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
        # Every dependency is found through pkg-config, so forbidding that hides them all.
        "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON",
        f"-DCMAKE_C_COMPILER_LAUNCHER={ROOT}/tests/project/reuse-kernels;{BUILD}",
    )
    return folder


def test_it_needs_only_libc(built):
    assert needed_libraries(built / "allmesh/lib/liballmesh.so") == {"libc"}
    assert needed_libraries(built / "with_static") == {"libc"}
    assert on_two_ranks(built / "with_shared") == GREETING
    assert on_two_ranks(built / "with_static") == GREETING


def test_the_enclosing_project_keeps_its_unity_build(built):
    assert list((built / "CMakeFiles/with_static.dir/Unity").glob("*.o"))


def test_the_enclosing_projects_export_serves_a_third(built, tmp_path):
    prefix, third = tmp_path / "prefix", tmp_path / "third"
    output("cmake", "--install", built, "--prefix", prefix)
    build_project(CONSUMER.parent / "downstream", third, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert output(third / "downstream") == f"{VERSION}\n"


def test_every_function_links_whatever_is_built_out(built):
    least, most = (
        symbols(folder / "lib/liballmesh.so", "--dynamic", "--defined-only")
        for folder in (built / "allmesh", BUILD)
    )
    assert least == most


def test_a_part_that_is_built_out_names_its_option(built, tmp_path):
    source, library = CONSUMER.parent / "built_out.c", built / "allmesh/lib/liballmesh.a"
    output("cc", f"-I{ROOT}/include", source, library, "-pthread", "-ldl", "-o", tmp_path / "main")
    told = re.findall(r"AM_ERR_UNSUPPORTED: .*ALLMESH_(\w+) is off", output(tmp_path / "main"))
    assert told == ["CHECKPOINTS", "DLPACK", "TRANSFER", "TRANSFER"]
