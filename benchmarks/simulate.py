"""The simulate pipeline: the eye, an Octave call, scaling, uneven work, and the memory of a large sweep."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow.parquet as pq

from benchmarks.measure import ROOT, Figure, at_least, at_most, best_s, footprint, quickest_runs, tensormill
from tensormill.simulate import eye_aberrations, octave
from tensormill.simulate.engines.contract import StartOptions

MODELS = ROOT / "benchmarks" / "simulate_models.py"
SLOTS = 8
EYE = {
    "Lambda": (450, 700), "PupilD": (2, 7), "AngleHor": (-45, 45), "AngleVert": (-25, 25), "EyeT": (22.5, 25.5),
    "CorneaT": (0.5, 0.6), "AqueousT": (2, 4), "Cornea1R": (7, 8.5), "Cornea1k": (-1.5, 0), "Cornea1Th": (-45, 45),
    "CorneaRr": (0.8, 0.85), "Cornea2Ra": (0.9, 1.1), "Cornea2k": (-1, 0), "Cornea2Th": (-45, 45),
    "LensD": (8.5, 9.7), "LensV": (150, 165), "Lens1k": (-10, -1), "Lens2k": (-6, -1),
    "Lensdx": (-0.2, 0.2), "Lensdy": (-0.2, 0.2), "Lensax": (-3, 3), "Lensay": (-3, 3),
} | {f"Cornea1Z{j}": (-0.05, 0.05) for j in range(2, 29)}  # fmt: skip
OUTPUTS = [f"AberrationZ{j}" for j in range(1, 29)]


def run(folder, scale):
    yield eye_alone(round(2000 * scale) or 1)
    yield octave_call(folder, round(2000 * scale) or 1)
    yield from two_workers(folder, round(20_000 * scale))
    yield from uneven_work(folder, max(SLOTS, round(800 * scale)))
    yield from large_sweep(folder, round(2_000_000 * scale))


def growth(folder, scale):
    count = round(200_000 * scale)
    yield footprint(f"{count:,} eyes", build_eyes(folder, "grown", count), folder / "grown")


def eye_alone(count):
    rows = np.random.default_rng(0).uniform(*np.transpose(list(EYE.values())), (count, len(EYE)))
    eyes = [dict(zip(EYE, row, strict=True)) for row in rows.tolist()]
    each_s = best_s(lambda: [eye_aberrations(eye) for eye in eyes]) / count
    return at_most("one eye", 1000 * each_s, 3, f"{len(EYE)} inputs, 481 rays", " ms")


def octave_call(folder, count):
    if not shutil.which("octave-cli"):
        return Figure("an Octave call", "not run", "octave-cli is not installed")
    (folder / "head.m").write_text("function y = head(x)\n  y = x(1:28);\nend\n")
    runner, vector = octave(folder).runner(StartOptions(60, 0, "")), np.random.default_rng(0).random(49)

    def calls():
        for seed in range(count):
            runner.begin(time.monotonic() + 60, seed)
            assert runner.call("head", vector)[27] == vector[27]

    runner.start()
    each_s = best_s(calls) / count
    runner.close()
    return at_most("an Octave call", 1000 * each_s, 1, "49 doubles in, 28 out, with seeding and a time limit", " ms")


def two_workers(folder, count):
    one, two = quickest_runs(
        {folder / f"eyes{n}": partial(build_eyes, folder, f"eyes{n}", count, "--workers", n) for n in (1, 2)}
    )
    assert json.loads(one.stdout)["digest"] == json.loads(two.stdout)["digest"]
    how = f"{count:,} eyes, whole process: {one.wall_s:.1f} s and {two.wall_s:.1f} s"
    yield at_least("2 workers against 1", one.wall_s / two.wall_s, 1.7, how)


def uneven_work(folder, count):
    """The samples wait rather than compute, so that two cores can stand for eight slots."""
    costs_s = np.sort(np.random.default_rng(0).lognormal(np.log(0.09), 1.0, count))
    start = time.perf_counter()
    with ThreadPoolExecutor(SLOTS) as threads:
        list(threads.map(lambda share: [time.sleep(cost_s) for cost_s in share], np.array_split(costs_s, SLOTS)))
    static_s = time.perf_counter() - start
    parameters = write_parameters(folder / "wait.csv", "in", {"cost_s": (0, 60)}, "out", ["waited_s"])
    for order, ordered in (("rising", costs_s), ("falling", costs_s[::-1])):
        np.savetxt(folder / "costs.csv", ordered, header="cost_s", comments="")
        ours = build(parameters, MODELS, folder / order, "--inputs", folder / "costs.csv", "--workers", SLOTS)
        assert np.array_equal(pq.read_table(folder / order / "out.parquet")["waited_s"], ordered)
        how = f"{static_s:.1f} s and, whole process, {ours.wall_s:.1f} s; even shares: {costs_s.sum() / SLOTS:.1f} s"
        yield at_least(f"{order} costs on {SLOTS} slots, against a static split", static_s / ours.wall_s, 2, how)


def large_sweep(folder, count):
    parameters = write_parameters(folder / "trivial.csv", "in", EYE, "out", OUTPUTS)
    built = build(parameters, MODELS, folder / "large", "--num-samples", count)
    assert pq.read_metadata(folder / "large" / "out.parquet").num_rows == count
    what = f"{count:,} trivial samples of {len(EYE) + len(OUTPUTS)} columns"
    yield footprint(what, built, folder / "large")
    yield at_most("their largest process", built.peak_mb, 1000, unit=" MB")


def build_eyes(folder, name, count, *flags):
    parameters = write_parameters(folder / "eye.csv", "eye", EYE, "aberration", OUTPUTS)
    return build(parameters, "eye", folder / name, "--num-samples", count, *flags)


def build(parameters, generators, out_dir, *flags):
    files = ["--parameters", parameters, "--generators", generators, "--out-dir", out_dir]
    return tensormill("build", "simulate", *files, "--json", *flags)


def write_parameters(path, sampled, bounds, computed, outputs):
    lines = [f"{name};{low};{high};{sampled}" for name, (low, high) in bounds.items()]
    path.write_text("\n".join(["name;min;max;domain", *lines, *(f"{name};0;0;{computed}" for name in outputs)]))
    return path
