"""Compiles the adapter for the PyTorch at hand. The wheel's build runs this file as a program."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import torch

HERE = Path(__file__).parent
TORCH = Path(torch.__file__).parent
OLDEST = "2.6"


def file_name(include: Path) -> str:
    """Tells apart all that the adapter is tied to."""
    digest = hashlib.sha256(
        f"{torch.version.git_version} {torch.compiled_with_cxx11_abi()}".encode()
    )
    for source in [*sorted(HERE.glob("adapter/*")), *sorted(include.rglob("*.h"))]:
        digest.update(source.read_bytes())
    python = sysconfig.get_config_var("SOABI")
    return f"torch-{torch.__version__}-{python}-{digest.hexdigest()[:16]}.so"


def _command(include: Path, target: Path) -> list[str]:
    need = f"allmesh must compile its adapter once for PyTorch {torch.__version__}"
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    python_headers = Path(sysconfig.get_path("include"))
    if torch.__version__ < OLDEST:
        raise RuntimeError(f"allmesh needs PyTorch {OLDEST} or later, not {torch.__version__}")
    if not shutil.which(compiler[0]):
        raise RuntimeError(
            f'{need}, but there is no C++ compiler "{compiler[0]}". '
            "Install one (Debian: apt install g++), or name it in CXX."
        )
    if not (python_headers / "Python.h").exists():
        raise RuntimeError(
            f"{need}, but Python's headers are not in {python_headers}. "
            "Install them (Debian: apt install python3-dev)."
        )
    # Older versions of PyTorch share types only with modules that repeat these tags.
    tags = {
        f"PYBIND11_{tag}": getattr(torch._C, f"_PYBIND11_{tag}", None)
        for tag in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI")
    }
    return [
        *(*compiler, "-std=c++20", "-O2", "-s", "-shared", "-fPIC", "-fvisibility=hidden"),
        *("-Wall", "-Wextra", "-Wno-missing-field-initializers"),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        f"-DBLOCKING_CALLS_NEED_NO_WORK={int(torch.__version__ >= '2.8')}",
        f"-DHAS_COMPILED_PARALLEL_FOR={int(torch.__version__ >= '2.10')}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f'-D{name}="{value}"' for name, value in tags.items() if value),
        *(f"-I{include}", f"-isystem{TORCH}/include", f"-isystem{python_headers}"),
        *(f"-isystem{TORCH}/include/torch/csrc/api/include", f"-idirafter{sys.prefix}/include"),
        *(str(HERE / "adapter/module.cpp"), "-o", str(target)),
        *(f"-L{TORCH}/lib", "-lc10", "-ltorch_cpu", "-ltorch_python"),
    ]


def build(include: Path, folder: Path) -> Path:
    """Of ranks that start together one compiles, and the others wait for it."""
    target = folder / file_name(include)
    if target.exists():
        return target
    unfinished = target.with_suffix(f".{os.uname().nodename}.tmp")
    command = _command(include, unfinished)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            print(f"allmesh: compiling {target}, once; it takes a minute", file=sys.stderr)
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", check=False
            )
            if done.returncode:
                raise RuntimeError(
                    f"allmesh's adapter does not compile for PyTorch {torch.__version__}:\n"
                    f"{shlex.join(command)}\n{done.stderr[:8000]}"
                )
            unfinished.replace(target)
    return target


if __name__ == "__main__":
    (build(*map(Path, sys.argv[1:])).parent / "lock").unlink()
