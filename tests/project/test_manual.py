"""The manual's examples compile, as C and as C++, and what it names or links to exists."""

import re

import pytest
from project import ROOT, STRICT, output

PAGES = [
    "calls",
    "devices",
    "exact-sums",
    "mesh",
    "messages",
    "mpi",
    "parallel",
    "reductions",
    "tensors",
    "trace",
    "transfer",
]
COMPILERS = {"c11": ["cc", "-xc", "-std=c11"], "c++20": ["c++", "-xc++", "-std=c++20"]}
# An example leaves out fields on purpose, and need not use what it declares.
FLAGS = [*STRICT, "-Wno-missing-field-initializers", "-Wno-unused", "-fopenmp", f"-I{ROOT}/include"]

# What the examples use without declaring it.
CONTEXT = """
#include <allmesh.h>
extern am_comm *comm, *world, *tp;
extern am_call call;
extern am_group *group;
extern am_mesh mesh;
extern am_tensor tensor, *tensors;
extern void *data, *own, *all, *values, *halo, *edge, *x, *sum, *pointer, *stream, *context;
extern const void **partials;
extern size_t n, count, tokens, features, own_features, *counts;
extern int local_rank, misses;
int omp_get_max_threads(void);
am_rank_function run_rank;
am_combine_function multiply_matrices;
am_status save_progress(const am_progress *, void *);
const char *copy_in(void *, int, void *, const am_device_runs *);
const char *copy_out(void *, int, void *, const am_device_runs *);
const char *fence(void *, int, void *);
"""
WEIGHTS = {"mesh": "am_tensor weights", "tensors": "uint32_t *weights", "transfer": "void *weights"}


def examples(page):
    text = (ROOT / f"docs/{page}.md").read_text()
    blocks = re.findall(r"^```c\n(.*?)^```", text, re.M | re.S)
    if page == "tensors":
        blocks += [f"am_split split = {cell};" for cell in re.findall(r"`(\{.*?\})`", text)]
    assert blocks
    return blocks


@pytest.mark.parametrize("language", COMPILERS)
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_compile(page, language):
    functions = "".join(block for block in examples(page) if block.startswith("static void"))
    bodies = "".join(f"{{\n{block}\n}}\n" for block in examples(page) if block not in functions)
    source = f"{CONTEXT}{functions}void examples({WEIGHTS.get(page, 'void')})\n{{\n{bodies}}}\n"
    assert output(*COMPILERS[language], *FLAGS, "-fsyntax-only", "-", stdin=source) == ""


MANUAL = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
FOLDERS = ["bench", "cli", "examples", "include", "python", "src", "tests"]
FILES = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file()]
FOREIGN_FILES = {"hello.c", "hello.py", "nccl.h"}


def prose(page):
    return re.sub(r"^```.*?^```", "", (ROOT / page).read_text(), flags=re.M | re.S)


def quoted(page):
    return " ".join(re.findall(r"`([^`]*)`", prose(page)))


@pytest.mark.parametrize("page", MANUAL)
def test_the_source_files_that_it_names_exist(page):
    """A name may leave out leading folders, as in `coll/engine.c`."""
    names = set(re.findall(r"[\w/]+\.(?:c|h|cpp|hpp|cu|inc|py|cmake)\b", quoted(page)))
    found = {name for name in names for path in FILES if str(path).endswith(f"/{name}")}
    assert names - found - FOREIGN_FILES == set()


@pytest.mark.parametrize("page", ["docs/design.md", "docs/contributing.md"])
def test_the_private_names_that_it_uses_exist(page):
    private = re.compile(r"\b(?:am|AM)__\w+")
    headers = "".join(path.read_text() for path in (ROOT / "src").rglob("*.h"))
    names = set(private.findall(quoted(page)))
    assert names
    assert names - set(private.findall(headers)) == set()


def test_the_public_names_that_the_page_for_mpi_users_gives_exist():
    public = re.compile(r"\b(?:am|AM)_\w+")
    headers = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    names = set(public.findall(quoted("docs/mpi.md")))
    assert names
    assert names - set(public.findall(headers)) == set()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL)
def test_its_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
