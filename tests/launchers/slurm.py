"""A real Slurm cluster on hosts that are network namespaces, with all its files in one folder.

Every daemon is the first process of a PID namespace, so its tasks end with it.
"""

import os
import shlex
import subprocess
import time
from contextlib import ExitStack, contextmanager

from hosts import TOOLS

PROGRAMS = ["munged", "slurmctld", "slurmd", "srun"]
PATIENCE = 60
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node0
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node[0-{last}] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class Cluster:
    def __init__(self, hosts, folder):
        self.hosts, self.folder = hosts, folder

    def on(self, node):
        """The words that run a command on a node, under its name and with the others' names."""
        names = shlex.quote(str(self.folder / "hosts"))
        script = f'hostname node{node} && mount --bind {names} /etc/hosts && exec "$@"'
        namespaces = ["unshare", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]
        settings = ["env", f"SLURM_CONF={self.folder}/slurm.conf"]
        return [*self.hosts[node].enter, *settings, *namespaces, "sh", "-c", script, "sh"]

    def write_files(self):
        names = "".join(f"{host.address} node{i}\n" for i, host in enumerate(self.hosts))
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        configuration = CONFIGURATION.format(folder=self.folder, last=len(self.hosts) - 1)
        (self.folder / "slurm.conf").write_text(configuration)
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))

    def start_daemon(self, stack, node, *command):
        with open(self.folder / "daemons.log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            daemon = subprocess.Popen([*self.on(node), *command], env=TOOLS, **streams)
        stack.enter_context(daemon)
        stack.callback(daemon.kill)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "daemons.log").read_text()
            time.sleep(0.1)

    def is_idle(self):
        command = [*self.on(0), "sinfo", "--noheader", "--Node", "--format=%t"]
        states = subprocess.run(command, env=TOOLS, capture_output=True, text=True, check=False)
        return states.stdout.split() == ["idle"] * len(self.hosts)


@contextmanager
def make_cluster(hosts, folder):
    cluster = Cluster(hosts, folder)
    cluster.write_files()
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    socket = folder / "munge.socket"
    with ExitStack() as stack:
        munged = ["munged", "--foreground", "--force", f"--socket={socket}", *files]
        cluster.start_daemon(stack, 0, *munged)
        cluster.wait_until(socket.exists)
        cluster.start_daemon(stack, 0, "slurmctld", "-D")
        for node in range(len(hosts)):
            cluster.start_daemon(stack, node, "slurmd", "-D")
        cluster.wait_until(cluster.is_idle)
        yield cluster
