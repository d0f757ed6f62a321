"""Describes a build's C interface, and compares it with an earlier one by libabigail's abidiff."""

import gzip
import re
import subprocess
import tempfile
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree

PUBLIC_HEADER = re.compile(r"(^|/)include/(allmesh|dlpack)/")
# These may gain fields at their end, as may all that begin with struct_size.
MADE_BY_THE_LIBRARY = {"am_place", "am_trace_layer", "am_trace_row", "am_trace_summary"}


def output(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def hide_private_structs(corpus):
    """abidw's own option goes by base names, and would take src/comm/comm.h for a public header."""
    for struct in corpus.findall(".//class-decl[@filepath]"):
        if not PUBLIC_HEADER.search(struct.get("filepath")):
            struct[:] = []
            struct.attrib.pop("size-in-bits", None)
            struct.set("is-declaration-only", "yes")


def keep_what_the_functions_use(corpus):
    """Leaves one translation unit with no source locations."""
    types = {element.get("id"): element for element in corpus.findall("abi-instr/*[@id]")}
    kept = corpus.findall("abi-instr/*[@elf-symbol-id]")
    for declaration in kept:  # which grows
        for element in declaration.iter():
            for attribute in ("filepath", "line", "column"):
                element.attrib.pop(attribute, None)
            for attribute in ("type-id", "naming-typedef-id"):
                if element.get(attribute) in types:
                    kept.append(types.pop(element.get(attribute)))
    for unit in corpus.findall("abi-instr"):
        corpus.remove(unit)
    unit = {"address-size": "64", "path": "allmesh.h", "language": "LANG_C11"}
    ElementTree.SubElement(corpus, "abi-instr", unit).extend(reversed(kept))


def describe(library):
    options = ["--no-corpus-path", "--no-architecture", "--no-elf-needed", "--no-parameter-names"]
    corpus = ElementTree.fromstring(
        output("abidw", "--exported-interfaces-only", *options, library)
    )
    hide_private_structs(corpus)
    keep_what_the_functions_use(corpus)
    described = {each.get("name") for each in corpus.iter("function-decl")}
    missing = {each.get("name") for each in corpus.find("elf-function-symbols")} - described
    assert not missing, f"{library} has no debugging information for {missing}"
    return corpus


def serialize(corpus):
    return ElementTree.tostring(corpus)


def load(path):
    return ElementTree.fromstring(gzip.decompress(path.read_bytes()))


def without_appended_fields(new, old):
    """A suppression rule for appended fields would hide every other change to their struct too."""
    new = deepcopy(new)
    for before in old.findall(".//class-decl[@size-in-bits]"):
        name, size = before.get("name"), before.get("size-in-bits")
        if name in MADE_BY_THE_LIBRARY or before.find("*/var-decl").get("name") == "struct_size":
            for struct in new.findall(f".//class-decl[@name='{name}'][@size-in-bits]"):
                struct[:] = [f for f in struct if int(f.get("layout-offset-in-bits")) < int(size)]
                struct.set("size-in-bits", min(size, struct.get("size-in-bits"), key=int))
    return new


def breaks(old, new):
    """abidiff's report of what a program built for `old` would suffer, or "" if nothing."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "old"), Path(folder, "new")
        paths[0].write_bytes(serialize(old))
        paths[1].write_bytes(serialize(without_appended_fields(new, old)))
        command = ["abidiff", "--no-default-suppression", "--no-added-syms", *paths]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert not done.returncode & 1, done.stderr
    return done.stdout if done.returncode else ""


def constants(include):
    """The values of macros and enumerators. abidiff sees no macros, and no enum without a name."""
    compiler = ["cc", "-xc", f"-I{include}", "-include", "allmesh.h", "-"]
    header = output(*compiler, "-E", "-dD", stdin="")
    macros = re.findall(r"^#define (AM_\w+) \(?-?\d", header, re.M)
    enumerators = re.findall(r"\bAM_\w+", re.sub(r'^#.*|".*?"', "", header, flags=re.M))
    names = sorted(name for name in {*macros, *enumerators} if not name.startswith("AM_VERSION_"))
    names += ["AM_OPAQUE(3)", "AM_PACKED(256,144)"]
    lines = "".join(f'printf("%.17g\\n", (double){name});' for name in names)
    with tempfile.TemporaryDirectory() as folder:
        source = f"#include <stdio.h>\nint main(void) {{ {lines} }}"
        output(*compiler, "-o", f"{folder}/print", stdin=source)
        return dict(zip(names, output(f"{folder}/print").split(), strict=True))
