"""Programs built for the release still fit this build's shared library."""

import json
import os
from copy import deepcopy
from pathlib import Path

import pytest
from interface import breaks, constants, describe, load

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests/release/ee7d4b6"
RELEASE = load(STORED / "interface.abi.gz")


def test_the_interface_has_only_grown():
    library = Path(os.environ["ALLMESH_BUILD"], "lib/liballmesh.so")
    report = breaks(RELEASE, describe(library))
    assert not report, report


def test_later_functions_have_a_later_version():
    library = Path(os.environ["ALLMESH_BUILD"], "lib/liballmesh.so")
    versions = {
        each.get("name"): each.get("version") for each in describe(library).iter("elf-symbol")
    }
    first = {name for name, version in versions.items() if version == "ALLMESH_0.1"}
    assert first == {each.get("name") for each in RELEASE.iter("elf-symbol")}, "see src/allmesh.map"


def test_the_constants_keep_their_values():
    stored, now = json.loads((STORED / "constants.json").read_text()), constants(ROOT / "include")
    assert {name: now.get(name) for name in stored} == stored


# The rest alters the stored description, to show what the comparison lets through.


def append_field(corpus, name):
    for struct in corpus.findall(f".//class-decl[@name='{name}']"):
        field, size = deepcopy(struct[0]), struct.get("size-in-bits")
        field.set("layout-offset-in-bits", size)
        field[0].set("name", "added")
        struct.append(field)
        struct.set("size-in-bits", str(int(size) + 64))


def swap_fields(corpus, name):
    first, second = (corpus.find(f".//class-decl[@name='{name}']")[i][0] for i in (-1, -2))
    first.attrib, second.attrib = second.attrib, first.attrib


def append_and_swap_fields(corpus, name):
    swap_fields(corpus, name)
    append_field(corpus, name)


def remove_function(corpus, name):
    for parent in (corpus.find("elf-function-symbols"), corpus.find("abi-instr")):
        parent.remove(parent.find(f"*[@name='{name}']"))


def remove_parameter(corpus, name):
    del corpus.find(f".//function-decl[@name='{name}']")[0]


def renumber(corpus, name):
    corpus.find(f".//enumerator[@name='{name}']").set("value", "99")


def remove_enumerator(corpus, name):
    del corpus.find(f".//enum-decl[@name='{name}']")[-1]


def altered(change, name):
    corpus = deepcopy(RELEASE)
    change(corpus, name)
    return corpus


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (append_field, "am_plan"),
        (append_field, "am_value"),
        (swap_fields, "am_options"),
        (append_and_swap_fields, "am_call"),
        (remove_function, "am_barrier"),
        (remove_parameter, "am_all_reduce"),
        (renumber, "AM_MEAN"),
        (remove_enumerator, "am_kind"),
    ],
)
def test_a_break_fails(change, name):
    assert name in breaks(RELEASE, altered(change, name))


def test_additions_pass():
    assert not breaks(RELEASE, altered(append_field, "am_call"))
    assert not breaks(RELEASE, altered(append_field, "am_place"))
    assert not breaks(altered(remove_function, "am_barrier"), RELEASE)
    assert not breaks(altered(remove_enumerator, "am_kind"), RELEASE)


def test_the_structs_behind_handles_are_not_described():
    for name in ("am_comm", "am_request", "am_group", "am_checkpoint", "am_trace"):
        assert {len(struct) for struct in RELEASE.findall(f".//class-decl[@name='{name}']")} == {0}
