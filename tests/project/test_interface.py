"""What the headers declare, and what the libraries define and call."""

import re

import pytest
from project import BUILD, HEADERS, ROOT, STRICT, output, symbols

COMPILERS = {
    "c11": ["cc", "-xc", "-std=c11", "-Wstrict-prototypes"],
    "c++11": ["c++", "-xc++", "-std=c++11"],
    "c++20": ["c++", "-xc++", "-std=c++20"],
}

# The library never prints, exits, aborts or installs a signal handler.
FORBIDDEN = {
    *("printf", "__printf_chk", "puts", "putchar", "perror", "stdout", "stderr"),
    *("exit", "_exit", "_Exit", "abort", "__assert_fail"),
    *("signal", "sigaction"),
}


@pytest.mark.parametrize("language", COMPILERS)
@pytest.mark.parametrize("header", HEADERS, ids=lambda path: path.name)
def test_a_header_compiles_alone_and_twice(header, language):
    source = f'#include "{header}"\n' * 2
    assert output(*COMPILERS[language], *STRICT, "-fsyntax-only", "-", stdin=source) == ""


def test_the_main_header_gathers_all_others():
    reached = output("cc", "-MM", ROOT / "include/allmesh.h").split()
    assert [header for header in HEADERS if str(header) not in reached] == [
        ROOT / "include/allmesh/dlpack.h"  # needs DLPack's own header
    ]


def test_the_shared_library_exports_what_the_headers_declare():
    headers = "".join(header.read_text() for header in HEADERS)
    declared = set(re.findall(r"^AM_API [^(]*?(\w+)\(", headers, re.M))
    assert all(re.fullmatch("am_[a-z].*", name) for name in declared)
    assert symbols(BUILD / "lib/liballmesh.so", "--dynamic", "--defined-only") == declared


def test_the_static_library_defines_only_prefixed_names():
    defined = symbols(BUILD / "lib/liballmesh.a", "--extern-only", "--defined-only")
    assert "am_all_reduce" in defined
    assert {name for name in defined if not name.startswith("am_")} == set()


def test_the_library_leaves_the_process_to_its_owner():
    called = symbols(BUILD / "lib/liballmesh.so", "--dynamic", "--undefined-only")
    assert "mmap" in called
    assert called & FORBIDDEN == set()
