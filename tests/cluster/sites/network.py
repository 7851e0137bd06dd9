"""Hosts in network namespaces that are joined only to each other. Nothing in them can collide with another test."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil

import needs


def address(node):
    return f"10.77.0.{node}"


class Network:
    """Hosts called node1, node2 and so on, which share the file system. node1 has the bridge.

    Each has its own host name, /etc/hosts and process ids, so everything that runs on it ends with it.
    """

    def __init__(self, stack, folder, nodes):
        for name in ("ip", "unshare", "nsenter"):
            needs.program(name)
        needs.need(subprocess.run(["unshare", "--net", "--mount", "true"]).returncode == 0, "namespaces need root")
        self._stack, self._pids, self.variables, self.folder = stack, {}, {}, folder
        self.nodes = range(1, nodes + 1)
        hosts = "".join(f"{address(node)} node{node}\n" for node in self.nodes)
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        for node in self.nodes:
            # Process 1 collects orphans, and ends when its stdin does, even if the tests are killed.
            boot = 'hostname "$0" && mount --bind "$1" /etc/hosts && echo && { cat <&0 >/dev/null & wait $!; }'
            apart = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
            holder = self._popen([*apart, "bash", "-c", boot, f"node{node}", folder / "hosts"], stdin=subprocess.PIPE)
            assert holder.stdout.readline(), holder.stderr.read()
            self._pids[node] = psutil.Process(holder.pid).children()[0].pid
        self.ip(1, "link add name hub type bridge", f"address add {address(1)}/24 dev hub", "link set hub up")
        for node in self.nodes[1:]:
            cable = ["ip", "link", "add", f"to{node}", "type", "veth", "peer", "eth0", "netns", str(self._pids[node])]
            subprocess.run(["nsenter", "--net", "--target", str(self._pids[1]), *cable], check=True)
            self.ip(1, f"link set to{node} master hub up")
            self.ip(node, f"address add {address(node)}/24 dev eth0", "link set eth0 up")
        for node in self.nodes:
            self.ip(node, "link set lo up")

    def ip(self, node, *commands):
        self.run(node, "ip", "-batch", "-", input="\n".join(commands))

    def run(self, node, *command, check=True, input=""):
        """Run a command to its end, and return its output."""
        process = self.start(node, *command, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(input)
        assert not (check and process.returncode), f"{command}: {stdout}{stderr}"
        return stdout

    def daemon(self, node, *command, **variables):
        with open(self.folder / f"daemons-{node}.log", "a") as log:
            return self.start(node, *command, stdout=log, stderr=log, variables=variables)

    def python(self, node, *arguments, through=(), **options):
        return self.start(node, *through, sys.executable, "-m", *arguments, **options)

    def start(self, node, *command, cwd="/", variables=None, **popen):
        inside = ["nsenter", "--net", "--uts", "--pid", "--mount", "--target", self._pids[node]]
        assignments = [f"{name}={value}" for name, value in (self.variables | (variables or {})).items()]
        return self._popen([*inside, "env", f"--chdir={cwd}", *assignments, *command], **popen)

    def _popen(self, command, **popen):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(list(map(str, command)), start_new_session=True, **pipes | popen)
        self._stack.enter_context(process)
        self._stack.callback(self._end, process)
        return process

    @staticmethod
    def _end(process):
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
