"""Recordings in the formats of robots and clinics, written by each format's own library."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

START_NS = 1_767_225_600 * 10**9
_NEXT = "=" * 80 + "\nMSG: "
_HEADER = (
    f"{_NEXT}std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id\n"
    f"{_NEXT}builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n"
)
IMU = (
    "std_msgs/Header header\ngeometry_msgs/Quaternion orientation\nfloat64[9] orientation_covariance\n"
    "geometry_msgs/Vector3 angular_velocity\nfloat64[9] angular_velocity_covariance\n"
    "geometry_msgs/Vector3 linear_acceleration\nfloat64[9] linear_acceleration_covariance\n"
    f"{_HEADER}{_NEXT}geometry_msgs/Quaternion\nfloat64 x\nfloat64 y\nfloat64 z\nfloat64 w\n"
    f"{_NEXT}geometry_msgs/Vector3\nfloat64 x\nfloat64 y\nfloat64 z\n"
)
JOINTS = f"std_msgs/Header header\nstring[] name\nfloat64[] position\nfloat64[] velocity\nfloat64[] effort\n{_HEADER}"


def header(t_ns, frame="base"):
    return {"stamp": {"sec": t_ns // 10**9, "nanosec": t_ns % 10**9}, "frame_id": frame}


def write_robot_mcap(path, seconds=6, frame=lambda row: "base", **options):
    """An IMU at 200 Hz and three joints at 50 Hz. Each message is logged a little after its header's stamp."""
    from mcap_ros2.writer import Writer

    rng = np.random.default_rng(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file, Writer(file, chunk_size=20_000, **options) as writer:
        imu = writer.register_msgdef("sensor_msgs/msg/Imu", IMU)
        joints = writer.register_msgdef("sensor_msgs/msg/JointState", JOINTS)
        for row in range(200 * seconds):
            t_ns, late_ns = START_NS + row * 5_000_000, int(rng.integers(1_000_000))
            turning, pushing = (dict(zip("xyz", rng.normal(size=3).tolist(), strict=True)) for _ in range(2))
            message = {"header": header(t_ns, frame(row)), "angular_velocity": turning, "linear_acceleration": pushing}
            writer.write_message("/imu", imu, message, log_time=t_ns + late_ns)
            if row % 4 == 0:
                angles = np.sin(row / 90 + np.arange(3)).tolist()
                message = {"header": header(t_ns), "name": ["hip", "knee", "ankle"], "position": angles}
                writer.write_message("/joint_states", joints, message | {"velocity": angles[::-1]}, log_time=t_ns + 2)
    return path


def write_lerobot(folder, lengths=(150, 200, 120)):
    """All episodes in one file, with float32 stamps at 30 Hz. Returns their states and actions, each [frames, 7]."""
    rng = np.random.default_rng(1)
    values = [np.c_[rng.normal(size=(count, 6)), np.arange(count) % 2].astype(np.float32) for count in lengths]
    frames, stacked = np.concatenate([np.arange(count) for count in lengths]), np.concatenate(values)
    table = {
        "observation.state": pa.array(stacked[:, :4].tolist(), pa.list_(pa.float32())),
        "action": pa.array(stacked[:, 4:].tolist(), pa.list_(pa.float32(), 3)),
        "timestamp": (frames / 30).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
        "index": np.arange(len(frames)),
        "task_index": np.repeat(np.arange(len(lengths)) % 2, lengths),
    }
    (folder / "data/chunk-000").mkdir(parents=True)
    pq.write_table(pa.table(table), folder / "data/chunk-000/file-000.parquet")
    (folder / "meta").mkdir()
    (folder / "meta/info.json").write_text('{"fps": 30}')
    rows = (json.dumps({"episode_index": number, "length": count}) for number, count in enumerate(lengths))
    (folder / "meta/episodes.jsonl").write_text("\n".join(rows))
    return values


def write_robomimic(path, demos=12, rate_hz=20):
    """Returns each demonstration's actions and joint positions, [steps, 5]."""
    import h5py

    rng = np.random.default_rng(2)
    values = [rng.normal(size=(60 + 3 * number, 5)) for number in range(demos)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": rate_hz} if rate_hz else {}})
        for number, own in enumerate(values):
            demo = data.create_group(f"demo_{number}")
            demo["actions"], demo["obs/qpos"] = own[:, :2], own[:, 2:]
            demo["next_obs/qpos"] = np.roll(own[:, 2:], -1, axis=0)
            demo["obs/camera"] = rng.integers(255, size=(len(own), 8, 8, 3), dtype=np.uint8)
        file["mask/train"] = np.array([b"demo_0", b"demo_1"])
    return values
