"""Recordings: an MCAP file beside a script that uses mcap-ros2-support, and the memory that long recordings take."""

import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np

from benchmarks.measure import at_least, at_most, python, tensormill

RATE_HZ, START_NS = 200, 1_767_225_600 * 10**9
FIELDS = [f"{vector}.{axis}" for vector in ("angular_velocity", "linear_acceleration") for axis in "xyz"]
_NEXT = "=" * 80 + "\nMSG: "
_IMU = (
    "std_msgs/Header header\ngeometry_msgs/Quaternion orientation\nfloat64[9] orientation_covariance\n"
    "geometry_msgs/Vector3 angular_velocity\nfloat64[9] angular_velocity_covariance\n"
    "geometry_msgs/Vector3 linear_acceleration\nfloat64[9] linear_acceleration_covariance\n"
    f"{_NEXT}std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id\n"
    f"{_NEXT}builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n"
    f"{_NEXT}geometry_msgs/Quaternion\nfloat64 x\nfloat64 y\nfloat64 z\nfloat64 w\n"
    f"{_NEXT}geometry_msgs/Vector3\nfloat64 x\nfloat64 y\nfloat64 z\n"
)
_RECORD = np.dtype([
    ("kind", "u1"), ("length", "<u8"), ("channel", "<u2"), ("sequence", "<u4"), ("times", "<u8", 2),
    ("encoding", "S4"), ("stamp", "<u4", 2), ("frame", "S8"), ("values", "<f8", 37),
])  # fmt: skip


def run(folder, scale):
    yield mcap_speed(folder / "speed", scale)
    yield from memory(folder, scale)


def mcap_speed(folder, scale):
    """CPU time of whole processes, start-up included, on one worker."""
    messages = int(1_000_000 * scale)
    path = write_mcap(folder / "store/run.mcap", messages, "zstd")
    ours = _build(folder, _imu_spec())
    plain = python("-m", "benchmarks.recordings", path, folder / "plain.npz")
    found, expected = np.load(folder / "out/host=default/run.npz"), np.load(folder / "plain.npz")
    assert found["mask"].all() and np.allclose(found["X"], expected["X"], rtol=1e-6, atol=1e-9)
    how = f"{messages:,} IMU messages; CPU {ours.cpu_s:.1f} s against {plain.cpu_s:.1f} s"
    how += f", wall {ours.wall_s:.1f} s against {plain.wall_s:.1f} s"
    return at_least("MCAP to npz, against a script with mcap-ros2-support", plain.cpu_s / ours.cpu_s, 5, how)


def memory(folder, scale):
    """Both are put on a grid at their own rate, and exported as npz."""
    path = write_mcap(folder / "mcap/store/run.mcap", int(5e9 * scale / _RECORD.itemsize), "")
    yield _peak("MCAP", path, _build(folder / "mcap", _imu_spec()))
    shutil.rmtree(folder / "mcap")
    path = write_ecg(folder / "ecg/store/holter.edf", int(48 * 3600 * scale))
    streams = {lead: {"topic": lead} for lead in ("I", "II")}
    channels = [_channel(lead, "value", lead) for lead in streams]
    spec = {"format": "channels/2", "hz": 360, "window_s": 10, "stride_s": 10, "streams": streams, "channels": channels}
    yield _peak(f"EDF, {48 * scale:g} hours of ECG", path, _build(folder / "ecg", spec))


def write_mcap(path, messages, compression):
    """IMU messages, laid out with numpy, since the library's writer would take longer than the benchmark."""
    import zlib

    import zstandard
    from mcap.writer import Writer

    path.parent.mkdir(parents=True)
    rng = np.random.default_rng(0)
    with open(path, "wb") as file:
        (writer := Writer(file, use_chunking=False, use_statistics=False)).start(profile="ros2")
        schema = writer.register_schema("sensor_msgs/msg/Imu", "ros2msg", _IMU.encode())
        channel = writer.register_channel("/imu", "cdr", schema)
        for first in range(0, messages, 3000):
            records = _imu_records(first, min(3000, messages - first), channel, rng)
            if not first:  # The writer holds back its declarations until a message follows.
                writer.add_message(channel, START_NS, records[0].tobytes()[31:], START_NS)
                records = records[1:]
            content, times = records.tobytes(), records["times"][[0, -1], 0].tolist()
            packed = zstandard.compress(content, 1) if compression else content
            head = struct.pack("<3Q2I", *times, len(content), zlib.crc32(content), len(compression))
            head += compression.encode() + struct.pack("<Q", len(packed))
            file.write(struct.pack("<BQ", 6, len(head) + len(packed)) + head + packed)
        writer.finish()
    return path


def write_ecg(path, seconds):
    import edfio

    path.parent.mkdir(parents=True)
    rng = np.random.default_rng(0)
    one = edfio.Edf([edfio.EdfSignal(rng.normal(size=360), 360, label=lead) for lead in ("I", "II")]).to_bytes()
    with open(path, "wb") as file:
        file.write(one[:236] + b"%-8d" % seconds + one[244:768])
        for first in range(0, seconds, 3600):
            file.write(rng.integers(-500, 500, 720 * min(3600, seconds - first), np.int16).tobytes())
    return path


def plain_script(path, out):
    """What people write by hand: decode each message, interpolate, cut windows and save."""
    from mcap.reader import NonSeekingReader
    from mcap_ros2.decoder import DecoderFactory

    stamps, rows = [], []
    with open(path, "rb") as file:
        reader = NonSeekingReader(file, decoder_factories=[DecoderFactory()])
        for _, _, record, imu in reader.iter_decoded_messages(topics=["/imu"], log_time_order=False):
            turning, pushing = imu.angular_velocity, imu.linear_acceleration
            stamps.append(record.log_time)
            rows.append((turning.x, turning.y, turning.z, pushing.x, pushing.y, pushing.z))
    t = np.array(stamps) - stamps[0]
    grid = np.arange(0, t[-1] + 1, 10**9 // RATE_HZ)
    series = np.array([np.interp(grid, t, column) for column in np.array(rows).T], np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(series, 2 * RATE_HZ, axis=1)[:, ::RATE_HZ]
    np.savez(out, X=windows.swapaxes(0, 1))


def _imu_records(first, count, channel, rng):
    rows, records = np.arange(first, first + count), np.zeros(count, _RECORD)
    t_ns = START_NS + rows * (10**9 // RATE_HZ) + rng.integers(100_000, size=count) * (rows > 0)
    records["kind"], records["length"], records["channel"] = 5, _RECORD.itemsize - 9, channel
    records["times"], records["stamp"] = t_ns[:, None], np.stack(np.divmod(t_ns, 10**9), axis=1)
    records["encoding"], records["frame"] = b"\0\1", b"\4\0\0\0imu"
    records["values"][:, [0, 1, 2, 3, 13, 14, 15, 25, 26, 27]] = rng.normal(size=(count, 10))
    return records


def _channel(stream, field, name):
    return {"name": name, "stream": stream, "field": field, "kind": "gauge", "interp": "linear", "max_gap_s": 0.1}


def _imu_spec():
    spec = {"format": "channels/2", "hz": RATE_HZ, "window_s": 2, "stride_s": 1, "streams": {"imu": {"topic": "/imu"}}}
    return spec | {"channels": [_channel("imu", field, field) for field in FIELDS]}


def _build(folder, spec):
    (folder / "spec.json").write_text(json.dumps(spec))
    flags = ["--store", folder / "store", "--channels", folder / "spec.json", "--out-dir", folder / "out"]
    return tensormill("build", "episodes", *flags, "--workers", 1, "--dashboard-address", "127.0.0.1:0")


def _peak(what, path, built):
    assert (path.parents[1] / f"out/host=default/{path.stem}.npz").is_file()
    how = f"driver {built.driver_mb:,.0f} MB, worker {built.worker_mb:,.0f} MB, CPU {built.cpu_s:.0f} s"
    return at_most(f"{what}, {path.stat().st_size / 1e9:.2f} GB: the largest process", built.peak_mb, 1000, how, " MB")


if __name__ == "__main__":
    plain_script(*map(Path, sys.argv[1:]))
