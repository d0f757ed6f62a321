"""The manual's examples compile, as C and as C++."""

import re

import pytest
from project import ROOT, STRICT, output

PAGES = ["calls", "devices", "mesh", "reductions", "tensors", "trace", "transfer"]
COMPILERS = {"c11": ["cc", "-xc", "-std=c11"], "c++20": ["c++", "-xc++", "-std=c++20"]}
# An example leaves out fields on purpose, and need not use what it declares.
FLAGS = [*STRICT, "-Wno-missing-field-initializers", "-Wno-unused", f"-I{ROOT}/include"]

# What the examples use without declaring it.
CONTEXT = """
#include <allmesh.h>
extern am_comm *comm, *world, *tp;
extern am_call call;
extern am_group *group;
extern am_mesh mesh;
extern am_tensor tensor, *tensors;
extern void *data, *own, *all, *values, *x, *sum, *pointer, *stream, *context;
extern const void **partials;
extern size_t count, tokens, features, own_features, *counts;
extern int local_rank, misses;
am_rank_function run_rank;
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
    bodies = "".join(f"{{\n{example}\n}}\n" for example in examples(page))
    source = f"{CONTEXT}void examples({WEIGHTS.get(page, 'void')})\n{{\n{bodies}}}\n"
    assert output(*COMPILERS[language], *FLAGS, "-fsyntax-only", "-", stdin=source) == ""
