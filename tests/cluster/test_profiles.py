import json
import tomllib
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made import files
from tensormill import cli
from tensormill.core.contract.cluster_config import read_target
from tensormill.errors import Refused
from tensormill_cluster.jobqueue.profile import Profile, examples, seconds_in

SCHEDULERS = ["htcondor", "lsf", "pbs", "sge", "slurm"]
TEXT = 'scheduler = "slurm"\nqueue = "short"\nsetup = """\nmodule load python\nsource bin/activate\n"""\n'


def read(tmp_path, content):
    (tmp_path / "site.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_target(str(tmp_path / "site.toml"))


@pytest.mark.parametrize("name", SCHEDULERS)
def test_init_writes_a_profile_that_explains_every_key_and_reads_with_all_of_them_set(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.run(["cluster", "init", name]) == 0
    assert read_target(f"{name}.toml") == Profile(name)
    keys = {field.name for field in fields(Profile)} - ({"queue"} if name == "htcondor" else set())
    lines = [line.removeprefix("# ") for line in (tmp_path / f"{name}.toml").read_text().splitlines()]
    uncommented = "\n".join(line for line in lines if line.partition(" = ")[0] in keys)
    assert tomllib.loads(uncommented).keys() == keys
    assert read(tmp_path, uncommented).gpus == 1


def test_init_keeps_a_file_that_is_there_and_names_the_nearest_scheduler(tmp_path, capsys):
    (mine := tmp_path / "mine.toml").write_text("mine")
    assert cli.run(["cluster", "init", "slurm", "--out", str(mine)]) == 2
    assert mine.read_text() == "mine"
    assert cli.run(["cluster", "init", "slurm", "--out", str(mine), "--overwrite"]) == 0
    assert mine.read_bytes() == examples()["slurm"].read_bytes()
    assert cli.run(["cluster", "init", "slrum"]) == 2
    assert 'did you mean "slurm"' in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_profile_reads_the_same_however_it_was_saved(encoding, ending, tmp_path):
    expected = Profile("slurm", queue="short", setup=("module load python", "source bin/activate"))
    assert read(tmp_path, TEXT.replace("\n", ending).encode(encoding)) == expected


def test_values_may_be_written_as_people_type_them(tmp_path):
    profile = read(tmp_path, 'scheduler = "Slurm"\nwalltime = 02:30:00\naccount = 1234\nworkers-per-job = "8"')
    assert profile == Profile("slurm", walltime="02:30:00", account="1234", workers_per_job=8)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('waltime = "1h"', '"waltime" is not a setting; did you mean "walltime"'),
        ('partition = "short"', 'did you mean "queue"'),
        ('walltime = "30:00"', 'walltime "30:00": give HH:MM:SS'),
        ("walltime = 30", 'walltime "30": give HH:MM:SS'),
        ('walltime = "10s"', "a minute or more"),
        ('retire_before = "2h"', "leaves no time for work"),
        ("memory = 4000", 'memory "4000": give a size'),
        ('memory = "GB"', 'memory "GB": give a size'),
        ("workers = 0", "workers must be at least 1"),
        ("gpus = 1.5", "gpus must be a whole number"),
        ('tls = "maybe"', "tls must be true or false"),
        ('queue = "short\\nlong"', "give one name"),
        ('directives = ["#SBATCH --qos=a"]', "an option alone"),
        ("setup = [1]", "setup must be text"),
        ("workers_per_job = 1\nworkers-per-job = 2", "given twice"),
        ("queue = short", "line 2"),
    ],
)
def test_a_bad_setting_is_refused_by_name(line, message, tmp_path):
    with pytest.raises(Refused, match=f"site.toml: .*{message}"):
        read(tmp_path, f'scheduler = "slurm"\n{line}\n')


def test_the_scheduler_must_be_named(tmp_path):
    with pytest.raises(Refused, match="scheduler is required"):
        read(tmp_path, 'queue = "short"')
    with pytest.raises(Refused, match='did you mean "htcondor"'):
        read(tmp_path, 'scheduler = "condor"')


def test_a_mistyped_profile_stops_a_build_before_it_makes_anything(tmp_path, capsys):
    files.settings(tmp_path)
    (tmp_path / "site.toml").write_text('scheduler = "slurm"\nmemroy = "2GB"')
    assert cli.run([*map(str, files.arguments(tmp_path)), "--cluster", str(tmp_path / "site.toml")]) == 2
    assert 'did you mean "memory"' in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_address_comes_as_it_is_or_from_a_scheduler_file(tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"type": "Scheduler", "address": "tls://127.0.0.1:8786"}))
    assert read_target(str(tmp_path / "scheduler.json")) == "tls://127.0.0.1:8786"
    assert read_target("tcp://[::1]:8786") == "tcp://[::1]:8786"
    assert read_target("127.0.0.1:8786") == "127.0.0.1:8786"
    assert read_target("local") is None


@pytest.mark.parametrize("text", ["tcp://127.0.0.1", "http://127.0.0.1:8787/status", "tcp://127.0.0.1:99999"])
def test_what_is_no_schedulers_address_is_refused(text):
    with pytest.raises(Refused, match="tcp://HOST:PORT"):
        read_target(text)


def test_a_missing_file_is_refused_rather_than_waited_for():
    with pytest.raises(Refused, match=r"no such file.*cluster init pbs"):
        read_target("pbs")


@given(st.integers(0, 30), st.integers(0, 99), st.integers(0, 59), st.integers(0, 59))
def test_a_duration_is_the_same_in_each_spelling(days, hours, minutes, seconds):
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    assert seconds_in(f"{days}-{hours:02}:{minutes:02}:{seconds:02}") == total
    assert seconds_in(f"{days * 24 + hours}:{minutes:02}:{seconds:02}") == seconds_in(f"{total} s") == total
    assert seconds_in(f"{hours}.5h") == seconds_in(f"{hours * 60 + 30} minutes")


@pytest.mark.parametrize(
    ("walltime", "before", "lifetime_s"), [("1m", "", 30), ("10m", "", 450), ("4h", "", 14100), ("4h", "1h", 10800)]
)
def test_workers_retire_ahead_of_the_walltime(walltime, before, lifetime_s):
    assert Profile("slurm", walltime=walltime, retire_before=before).lifetime_s == lifetime_s
