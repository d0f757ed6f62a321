"""Where things are, and running the tools that a user would."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["ALLMESH_BUILD"]).resolve()
CONSUMER = Path(__file__).resolve().parent / "consumer"
HEADERS = sorted((ROOT / "include").rglob("*.h"))
VERSION = ".".join(
    re.findall(r"#define AM_VERSION_\w+ (\d+)", (ROOT / "include/allmesh/info.h").read_text())
)
GREETING = f"{VERSION} 3\n"  # of the consumer, on two ranks
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def attempt(*command, stdin="", **settings):
    outside_any_job = {k: v for k, v in os.environ.items() if not k.startswith("ALLMESH_")}
    return subprocess.run(
        [str(word) for word in command],
        env={**outside_any_job, "LC_ALL": "C", **{k: str(v) for k, v in settings.items()}},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def output(*command, **settings):
    done = attempt(*command, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_project(source, folder, *options):
    output("cmake", "-S", source, "-B", folder, *options)
    output("cmake", "--build", folder, "--parallel", len(os.sched_getaffinity(0)))


def symbols(library, *options):
    """Their names, without versions. Those of type A are the versions themselves."""
    listing = output("nm", "--portability", *options, library)
    return set(re.findall(r"^([\w.]+)\S* [^A]", listing, re.M))


def needed_libraries(binary):
    """Their names without versions, less the dynamic loader."""
    names = re.findall(r"\(NEEDED\).*\[(.*?)\.so", output("readelf", "--dynamic", binary))
    return {name for name in names if not name.startswith("ld-")}


def on_two_ranks(program, launcher=BUILD / "bin/allmesh", **settings):
    return output(launcher, "run", "-n", 2, program, ALLMESH_TIMEOUT=60, **settings)
