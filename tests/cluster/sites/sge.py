"""Grid Engine from Debian's packages, with a master (node1) and one execution host that has two GPUs on paper."""

import re
from pathlib import Path

import needs
from commands import wait_until

NODES = 2
_PACKAGE, _SHARE = Path("/var/lib/gridengine"), Path("/usr/share/gridengine")


class Site:
    scheduler, job_variable = "sge", "JOB_ID"

    def __init__(self, network):
        needs.program("sge_qmaster")
        self.network, root = network, network.folder
        (common := root / "default" / "common").mkdir(parents=True)
        for name in ("bin", "lib", "util", "utilbin"):
            (root / name).symlink_to(_PACKAGE / name)
        for name in ("spooldb", "qmaster", "execd"):
            (root / name).mkdir()
        moved = {
            name: (_SHARE / f"default-{name}").read_text().replace("/var/spool/gridengine", str(root))
            for name in ("bootstrap", "configuration")
        }
        (common / "bootstrap").write_text(_with(moved["bootstrap"], admin_user="none"))
        (common / "act_qmaster").write_text("node1\n")
        settings = {"min_uid": 0, "min_gid": 0, "mailer": "/bin/true", "load_report_time": "00:00:02"}
        (root / "configuration").write_text(_with(moved["configuration"], **settings))
        network.variables |= {"SGE_ROOT": root, "SGE_CELL": "default"}
        network.run(1, _SHARE / "scripts/init_cluster", root, "default", root / "spooldb", "root")
        network.run(1, "/usr/lib/gridengine/spooldefaults", "configuration", root / "configuration")
        network.daemon(1, "sge_qmaster", SGE_ND=1)
        wait_until(lambda: "node1" in network.run(1, "qconf", "-sh", check=False))
        self._configure()
        network.daemon(2, "sge_execd", SGE_ND=1)
        wait_until(lambda: "all.q@node2" in network.run(1, "qselect", "-l", "arch=*", check=False))

    def _configure(self):
        def qconf(*arguments):
            return self.network.run(1, "qconf", *arguments)

        def load(flag, text):
            (self.network.folder / "object").write_text(text)
            qconf(flag, self.network.folder / "object")

        qconf("-as", "node1")
        qconf("-ah", "node2")
        load("-Msconf", _with(qconf("-ssconf"), schedule_interval="0:0:1", job_load_adjustments="NONE"))
        load("-Mc", qconf("-sc") + "gpu gpu INT <= YES YES 0 0\n")
        others = "user_lists NONE\nxuser_lists NONE\n"
        host = "load_scaling NONE\nprojects NONE\nxprojects NONE\nusage_scaling NONE\nreport_variables NONE\n"
        load("-Ae", f"hostname node2\ncomplex_values gpu=2\n{host}{others}")
        environment = "start_proc_args NONE\nstop_proc_args NONE\nallocation_rule $pe_slots\ncontrol_slaves FALSE\n"
        environment += "job_is_first_task TRUE\nurgency_slots min\naccounting_summary FALSE\nqsort_args NONE\n"
        load("-Ap", f"pe_name smp\nslots 8\n{environment}{others}")
        queue = {"qname": "all.q", "hostlist": "node2", "slots": 8, "pe_list": "smp", "load_thresholds": "NONE"}
        load("-Aq", _with(qconf("-sq"), h_rt="24:00:00", **queue))

    def jobs(self):
        return re.findall(r"(?m)^\s*(\d+) ", self.network.run(1, "qstat"))

    def cancel(self, job):
        self.network.run(1, "qdel", job)


def _with(text, **values):
    """Change some lines of a file of Grid Engine's settings."""
    for name, value in values.items():
        text = re.sub(rf"(?m)^{name}\s.*", f"{name} {value}", text)
    return text
