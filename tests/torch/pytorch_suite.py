"""Runs the distributed suite that ships inside PyTorch on allmesh and on Gloo, and compares them.

It needs the packages expecttest and hypothesis. Arguments are parts of the names of cases to run.
"""

import collections
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

# The backend's name, and whether allmesh stands in for Gloo.
RUNS = [("gloo", False), ("allmesh", False), ("gloo", True)]


def load_cases(backend):
    """The suite reads the backend's features as it is imported."""
    import allmesh.torch  # noqa: F401
    from torch.testing._internal.common_distributed import DistTestCases

    for feature in ("gpu", "cuda", "ddp", "subgroup", "plugin"):
        DistTestCases.backend_feature[feature].add("allmesh")
    from torch.testing._internal.distributed import distributed_test as suite

    suite.PROFILING_SUPPORTED_BACKENDS.append(backend)
    suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append(backend)

    class Cases(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        def setUp(self):
            super().setUp()
            # Spawning would import PyTorch afresh for each rank of each case.
            self._start_processes(multiprocessing.get_context("fork").Process)

    return unittest.defaultTestLoader.loadTestsFromTestCase(Cases)


def outcome_of(case):
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    for _, words in result.errors + result.failures:
        return "failed", words
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def run_cases(backend, report, parts):
    cases = {case._testMethodName: case for case in load_cases(backend)}
    chosen = [name for name in cases if any(part in name for part in parts or [""])]
    Path(report).write_text(json.dumps({name: outcome_of(cases[name]) for name in chosen}))


def run(backend, replaces_gloo, parts=()):
    """Each case's verdict and words."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "BACKEND": backend,
            "ALLMESH_REPLACE_GLOO": str(int(replaces_gloo)),
            "WORLD_SIZE": "3",
            "OMP_NUM_THREADS": "1",
            "TEMP_DIR": folder,
            "GLOO_SOCKET_IFNAME": "lo",
            "SUITE_REPORT": f"{folder}/out",
        }
        command = [sys.executable, __file__, *parts]
        subprocess.run(command, env=os.environ | settings, stdout=2, check=True)
        return json.loads(Path(settings["SUITE_REPORT"]).read_text())


def compare():
    for backend, replaces_gloo in RUNS:
        outcomes = run(backend, replaces_gloo, sys.argv[1:])
        counts = collections.Counter(verdict for verdict, _ in outcomes.values())
        print(f"{'allmesh as ' * replaces_gloo}{backend}: {dict(counts)}", flush=True)
        for case, (verdict, words) in outcomes.items():
            if verdict == "failed":
                print(f"    {case}:", *re.findall(r"^\w*Error: .*", words, re.M)[-1:])


if __name__ == "__main__":
    if "SUITE_REPORT" in os.environ:
        run_cases(os.environ["BACKEND"], os.environ["SUITE_REPORT"], sys.argv[1:])
    else:
        compare()
