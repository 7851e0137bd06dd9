"""Each format goes from `init` to windows, and equals what its own library and numpy make of the same file."""

import json
import shutil
import sys

import numpy as np
import pytest

import tensormill
from made.recordings import IMU, START_NS, header, write_lerobot, write_robomimic, write_robot_mcap
from needs import module, shared
from recording_oracles import assert_windows, at_rate, of_bag, of_mcap, on_grid
from tensormill.episodes import open_episode, tensor_windows
from tensormill.episodes.readers import contract


@pytest.fixture
def small_pieces(monkeypatch):
    """So that small files cross the edges between pieces."""
    monkeypatch.setattr(contract, "PIECE_BYTES", 300_000)


@pytest.mark.parametrize("name", ["sample_log_small", "sample_px4_events"])
def test_a_flight_log_equals_pyulog(draft, built, small_pieces, name):
    path = shared("episodes", "flight", "raw", f"{name}.ulg")
    log = {
        d.name + (f".{d.multi_id}" if d.multi_id else ""): d.data for d in module("pyulog").ULog(str(path)).data_list
    }

    def samples(topic, field):
        data = {key.replace("[", ".").replace("]", ""): values for key, values in log[topic].items()}
        return data["timestamp"].astype(np.int64) * 1000, data[field]

    spec, said = draft(path)
    assert "sensor_combined.gyro_rad.0" in [c["name"] for c in spec["channels"]] and "Left out" in said
    assert any(stream["topic"].endswith(".1") for stream in spec["streams"].values())
    assert_windows(dataset := built(path), name, on_grid(spec, samples))
    assert "clocks_disagree" not in dataset[0]["reasons"]


def test_flights_with_different_topics_and_stale_stamps_share_one_draft(draft):
    said = draft(shared("episodes", "flight", "raw"), "--hz", 10, "--label", "vehicle_status.nav_state")[1]
    assert "Tried on 2 episodes" in said and "WARNING" not in said and "unlabelled" not in said


def test_a_ros_1_bag_equals_rosbags(draft, built, small_pieces):
    folder = shared("episodes", "recordings", "ros1")
    spec, said = draft(folder)
    assert '"/tf": its "transforms.0.child_frame_id" changes' in said
    assert_windows(built(folder), "example-lz4", on_grid(spec, of_bag(folder / "example-lz4.bag")))


def test_real_mcap_files_equal_mcap_ros2_support(draft, built):
    folder = shared("episodes", "recordings", "ros2")
    spec, _ = draft(folder)
    dataset = built(folder)
    for name in ("cdr_test_0", "pressure"):
        assert_windows(dataset, name, on_grid(spec, of_mcap(folder / f"{name}.mcap")))


def test_edf_and_bdf_files_equal_edfio(draft, built, small_pieces):
    folder, edfio = shared("episodes", "recordings", "edf"), module("edfio")
    spec, _ = draft(folder)
    dataset = built(folder)
    for name in ("short_psg.edf", "test_subsecond.bdf", "test_subsecond.edf"):
        edf = (edfio.read_bdf if name.endswith("bdf") else edfio.read_edf)(folder / name)
        signals = {signal.label: at_rate(signal.data, signal.sampling_frequency) for signal in edf.signals}
        assert_windows(dataset, name.replace("psg.edf", "psg"), on_grid(spec, lambda topic, _: signals.get(topic)))  # noqa: B023
    events = tensormill.open_dataset(dataset.stored.folder.parent, around="labels").pick(["y", "t_center"])[-4:]
    assert [dataset.info["classes"][y] for y in events["y"]] == [one.text for one in edf.annotations]
    assert np.allclose(events["t_center"], [one.onset for one in edf.annotations], atol=0.5 / 128)


@pytest.mark.parametrize("name", ["03700181", "100"])
def test_a_wfdb_record_equals_wfdb(draft, built, monkeypatch, name):
    monkeypatch.setattr(contract, "PIECE_BYTES", 2_000_000)
    path, wfdb = shared("episodes", "recordings", "wfdb", f"{name}.hea"), module("wfdb")
    record = wfdb.rdrecord(str(path.with_suffix("")), smooth_frames=False)
    rates = [record.fs * each for each in record.samps_per_frame]
    signals = dict(zip(record.sig_name, map(at_rate, record.e_p_signal, rates), strict=True))
    spec, _ = draft(path)
    assert_windows(dataset := built(path), name, on_grid(spec, lambda topic, _: signals[topic]))
    assert dataset[0]["reasons"] == ""
    if name == "100":
        notes = wfdb.rdann(str(path.with_suffix("")), "atr")
        beats = tensormill.open_dataset(dataset.stored.folder.parent, around="labels", window_s=0.5)[:]
        padded = np.pad(np.array(record.e_p_signal), [(0, 0), (90, 90)], constant_values=np.nan)
        expected = np.array([padded[:, sample : sample + 180] for sample in notes.sample], np.float32)
        assert [dataset.info["classes"][y] for y in beats["y"]] == notes.symbol and len(notes.symbol) == 2274
        assert np.array_equal(np.where(beats["mask"], beats["X"], np.nan), expected, equal_nan=True)


def test_a_wristbands_three_tables_are_one_episode(draft, built):
    folder = shared("episodes", "recordings", "wearable")

    def samples(stream, field):
        table = module("pyarrow.parquet").read_table(folder / f"{stream}.parquet")
        return table["timestamp"].cast("int64").to_numpy() * 1000, table[field].to_numpy()

    spec, _ = draft(folder)
    assert_windows(built(folder), "wearable", on_grid(spec, samples))


def test_series_of_months_get_their_interval_labels(draft, built):
    folder = shared("episodes", "recordings", "nab")
    spec, _ = draft(folder)
    dataset, intervals = built(folder), np.loadtxt(folder / "labels.csv", str, delimiter=",", skiprows=1)
    assert (spec["hz"], dataset.info["classes"]) == ("1/1800", ["normal", "anomaly"])
    for name in ("nyc_taxi", "ambient_temperature_system_failure"):
        t, values = np.loadtxt(folder / f"data/{name}.csv", str, delimiter=",", skiprows=1).T
        t_ns = t.astype("datetime64[ns]").astype(np.int64)
        assert_windows(dataset, name, on_grid(spec, lambda *_: (t_ns, values.astype(float))))  # noqa: B023
        rows = dataset.where(dataset.column("episode_id") == name)[:]
        starts, ends = intervals[intervals[:, 0] == name][:, 1:3].astype("datetime64[ns]").astype(np.int64).T
        centres = t_ns[0] + rows["t_center"].astype(np.int64)[:, None] * 10**9
        assert rows["y"].any() and np.array_equal(rows["y"], ((starts <= centres) & (centres < ends)).any(axis=1))


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    module("mcap_ros2")
    return write_robot_mcap(tmp_path_factory.mktemp("robot") / "run.mcap")


def test_an_mcap_of_imu_and_joint_states_equals_mcap_ros2_support(draft, built, small_pieces, robot):
    spec, said = draft(robot.parent)
    assert (spec["hz"], len(spec["channels"])) == (200, 12) and '"header.stamp.sec"' in said
    assert_windows(built(robot.parent), "run", on_grid(spec, of_mcap(robot)))


def imu_spec(**stream):
    channel = {"name": "x", "stream": "imu", "field": "angular_velocity.x", "kind": "gauge", "interp": "previous"}
    spec = {"format": "channels/2", "hz": 200, "window_s": 1, "stride_s": 1, "min_coverage": 0.5}
    return spec | {"streams": {"imu": {"topic": "/imu", **stream}}, "channels": [channel | {"max_gap_s": 0.01}]}


def test_messages_of_several_layouts_stay_in_order_on_the_clock_of_their_headers(tmp_path):
    module("mcap_ros2")
    path = write_robot_mcap(tmp_path / "run.mcap", 2, frame=lambda row: "f" * (row % 11))
    windows = tensor_windows(open_episode(path), imu_spec(time="header.stamp"))
    assert (windows.info["t0_ns"], windows.info["reasons"]) == (START_NS, [])
    assert np.array_equal(windows.X.ravel(), np.float32(of_mcap(path)("/imu", "angular_velocity.x")[1]))


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_ros_2_folder_is_an_episode(draft, built, tmp_path, storage):
    rosbag2, typesys = module("rosbags.rosbag2"), module("rosbags.typesys")
    types, kind = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), "geometry_msgs/msg/Vector3"
    (tmp_path / "bags").mkdir()
    with rosbag2.Writer(tmp_path / "bags/drive", version=9, storage_plugin=rosbag2.StoragePlugin[storage]) as writer:
        connection = writer.add_connection("/push", kind, typestore=types)
        for row in range(200):
            message = types.types[kind](np.sin(row), np.cos(row), 0.0)
            writer.write(connection, START_NS + row * 10**7, types.serialize_cdr(message, kind))
    spec, _ = draft(tmp_path / "bags")
    assert_windows(built(tmp_path / "bags"), "drive", on_grid(spec, of_bag(tmp_path / "bags/drive")))


def test_json_and_ros_1_messages_in_an_mcap_are_read_and_protobuf_is_named(draft, built, tmp_path):
    values = np.sin(np.arange(100.0))
    with open(tmp_path / "mixed.mcap", "wb") as file:
        (writer := module("mcap.writer").Writer(file, use_chunking=False)).start()
        schema = writer.register_schema("geometry_msgs/Pose2D", "ros1msg", b"float64 x\nint8 flag\nfloat32 y")
        old, text = writer.register_channel("old", "ros1", schema), writer.register_channel("text", "json", 0)
        writer.register_channel("packed", "protobuf", 0)
        for row, value in enumerate(values):
            writer.add_message(old, row * 10**8, value.tobytes() + b"\1" + np.float32(-value).tobytes(), 0)
            writer.add_message(text, row * 10**8, json.dumps({"a": {"b": [0, 2 * value]}, "c": "ok"}).encode(), 0)
        writer.finish()
    spec, said = draft(tmp_path / "mixed.mcap")
    assert [c["name"] for c in spec["channels"]] == ["old.x", "old.y", "text.a.b.1"] and '"protobuf"' in said
    assert_windows(built(tmp_path / "mixed.mcap"), "mixed", np.array([values, -values, 2 * values]))


def test_lerobot_episodes_are_their_frames_and_action_chunks_follow_each_window(draft, built, tmp_path):
    episodes = write_lerobot(tmp_path / "robot")
    spec, said = draft(tmp_path / "robot")
    assert (spec["hz"], spec["episode_by"], len(spec["channels"])) == (30, "episode_index", 7)
    assert '"task_index" is left out' in said and spec["channels"][-1]["interp"] == "previous"
    dataset = built(tmp_path / "robot")
    assert set(dataset.column("reasons")) == {""} and set(dataset.column("episode_index")) == {"0", "1", "2"}
    for number, values in enumerate(episodes):
        assert_windows(dataset, f"file-000-{number}", values.T)
    options = {"window_s": 2 / 30, "stride_s": "1/30", "targets": ["action"], "horizon_s": 16 / 30}
    chunks = tensormill.open_dataset(tmp_path / "out", only_channels=["observation.state"], **options)[:]
    padded = [np.pad(values, [(0, 16), (0, 0)], constant_values=np.nan) for values in episodes]
    expected = np.array([values[start : start + 18].T for values in padded for start in range(len(values) - 17)])
    assert np.array_equal(chunks["X"], expected[:, :4, :2])
    assert np.array_equal(chunks["target"], np.nan_to_num(expected[:, 4:, 2:]))
    assert np.array_equal(chunks["target_mask"], ~np.isnan(expected[:, 4:, 2:]))


@pytest.mark.parametrize("stated", [True, False])
def test_each_robomimic_demonstration_is_an_episode(draft, built, tmp_path, stated):
    demos = write_robomimic(tmp_path / "raw/lift.hdf5", rate_hz=20 if stated else None)
    if not stated:
        assert "--rate" in draft(tmp_path / "raw", expect=2)
    spec, said = draft(tmp_path / "raw", *([] if stated else ["--rate", 20]))
    assert (spec["hz"], spec["episode_by"]) == (20, "data/*") and '"obs/camera" is left out' in said
    assert [c["field"] for c in spec["channels"]] == [
        "actions.0",
        "actions.1",
        "obs/qpos.0",
        "obs/qpos.1",
        "obs/qpos.2",
    ]
    dataset = built(tmp_path / "raw")
    assert list(dict.fromkeys(dataset.column("episode_id"))) == [f"lift-demo_{number}" for number in range(12)]
    for number, values in enumerate(demos):
        assert_windows(dataset, f"lift-demo_{number}", values.T)
    with pytest.raises(tensormill.Refused, match="holds 12 episodes"):
        tensor_windows(open_episode(tmp_path / "raw/lift.hdf5"), spec)
    one = tensor_windows(open_episode(tmp_path / "raw/lift.hdf5", group="data/demo_0"), spec)
    assert np.array_equal(one.X[0], dataset[0]["X"])


def test_an_npz_has_its_time_in_an_array(draft, built, tmp_path, monkeypatch):
    monkeypatch.setattr(contract, "PIECE_BYTES", 2000)
    values = np.random.default_rng(0).normal(size=(300, 4))
    arrays = {"qpos": values[:, :2].copy(), "qvel": np.asfortranarray(values[:, 2:]), "gains": np.ones(3), "seed": 4}
    np.savez_compressed(tmp_path / "walk.npz", time_ms=np.arange(300) * 20, **arrays)
    spec, said = draft(tmp_path / "walk.npz")
    assert spec["streams"]["data"] == {"topic": "/", "time": "time_ms", "unit": "ms", "required": True}
    assert '"gains" is left out: it has 3 rows' in said
    assert_windows(built(tmp_path / "walk.npz"), "walk", values.T)


def test_a_discontinuous_edf_keeps_its_gap_and_annotations_with_durations_are_intervals(tmp_path):
    edfio, values = module("edfio"), np.arange(100.0)
    notes = [edfio.EdfAnnotation(1, 2, "a"), edfio.EdfAnnotation(4, 1, "b")]
    signal = edfio.EdfSignal(values, 10, label="x", physical_range=(-32768, 32767))
    content = edfio.Edf([signal], annotations=notes).to_bytes().replace(b"EDF+C", b"EDF+D")
    for second in (8, 7, 6, 5):  # The records from the sixth on start a second later, and the last one is dropped.
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 1))
    record_bytes = (len(content) - 768) // 10
    (tmp_path / "night.edf").write_bytes(content[:236] + b"9       " + content[244:-record_bytes])
    spec = imu_spec(topic="x") | {"hz": 10, "labels": {"topic": "annotations", "field": "label", "classes": ["a", "b"]}}
    spec["channels"][0]["field"] = "value"
    windows = tensor_windows(open_episode(tmp_path / "night.edf"), spec)
    assert windows.mask.all(axis=(1, 2)).tolist() == [True] * 5 + [False] + [True] * 4
    assert np.array_equal(windows.X[windows.mask], values[:90])
    assert windows.y.tolist() == [-1, 0, 0, -1, 1, -1, -1, -1, -1, -1]


def test_paths_pair_a_night_of_signals_with_its_hypnogram(draft, built, tmp_path):
    edfio, signal = module("edfio"), np.sin(np.arange(1200))
    (tmp_path / "raw").mkdir()
    edfio.Edf([edfio.EdfSignal(signal, 10, label="EEG")]).write(tmp_path / "raw/SC4001E0-PSG.edf")
    stages = [edfio.EdfAnnotation(0, 60, "wake"), edfio.EdfAnnotation(60, 60, "N1")]
    edfio.Edf([], annotations=stages).write(tmp_path / "raw/SC4001EC-Hypnogram.edf")
    draft(tmp_path / "raw", "--paths", "{episode}E*-{stream}.edf", "--window-s", 30, "--stride-s", 30)
    dataset = built(tmp_path / "raw")
    assert [dataset.info["classes"][y] for y in dataset.column("y")] == ["wake", "wake", "N1", "N1"]
    assert np.allclose(dataset[:]["X"].ravel(), signal, atol=1e-4)


READER = """
import numpy as np, pyarrow as pa

def load(path):
    values = np.fromfile(path, np.float32).reshape(-1, 2)
    labels = pa.table({"time_s": [0.0, 5.0], "label": ["rest", "walk"]})
    yield {"imu": {"time_s": np.arange(50) / 10, "acc": values[:50]}, "labels": labels}
    yield {"imu": {"time_s": np.arange(50, 100) / 10, "acc": values[50:]}}
"""


def test_a_users_reader_keeps_the_grid_and_labels_and_counts_as_code(draft, built, tmp_path):
    (tmp_path / "raw").mkdir()
    values = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)
    values.tofile(tmp_path / "raw/a.xyz")
    (tmp_path / "raw/README.md").write_text("No recording.")
    (tmp_path / "mine.py").write_text(READER)
    reader = f"{tmp_path}/mine.py:load"
    _, said = draft(tmp_path / "raw", "--reader", reader)
    assert f"--reader {reader}" in said
    assert_windows(dataset := built(tmp_path / "raw", reader=reader), "a", values.T)
    assert np.array_equal(dataset.column("y"), dataset.column("t_center") >= 5) and built.summary.items.total == 1
    on_demand = tensor_windows(open_episode(tmp_path / "raw/a.xyz", reader=reader), tmp_path / "c.json")
    assert np.array_equal(on_demand.X, dataset[:]["X"])
    (tmp_path / "mine.py").write_text(READER.replace("5.0", "6.0"))
    with pytest.raises(tensormill.Refused, match="reader"):
        built(tmp_path / "raw", reader=reader)
    (tmp_path / "mine.py").write_text("def load(path):\n    return 1 / 0")
    assert "mine.py, line 2" in draft(tmp_path / "raw", "--reader", reader, expect=2)


def test_an_unknown_topic_or_field_is_reported_with_the_nearest_name(robot):
    details = tensor_windows(open_episode(robot), imu_spec(topic="/imus")).info["details"]
    assert 'did you mean "/imu"' in details["missing_stream:imu"]
    spec = imu_spec()
    spec["channels"][0]["field"] = "angular_velocty.x"
    details = tensor_windows(open_episode(robot), spec).info["details"]
    assert 'did you mean "angular_velocity.x"' in details["missing_column:angular_velocty.x"]


def test_a_missing_library_fails_the_episode_with_the_command_that_installs_it(robot, quick, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcap.records", None)
    details = tensor_windows(open_episode(robot), imu_spec()).info["details"]
    assert "pip install '.[ros]'" in details["unreadable"]


@pytest.mark.parametrize(
    ("place", "topic", "field", "cut", "scrambled"),
    [
        ("flight/raw/sample_log_small.ulg", "sensor_combined", "gyro_rad.0", "truncated", "corrupt"),
        ("recordings/ros1/example-lz4.bag", "/turtle1/pose", "x", "unreadable", "unreadable"),
        ("recordings/edf/short_psg.edf", "EEG Pz-Oz", "value", "truncated", None),
        ("recordings/wfdb/03700181.dat", "ABP", "value", "unreadable", "corrupt"),
        (None, "/imu", "angular_velocity.x", "truncated", "corrupt"),
    ],
)
def test_a_damaged_recording_is_degraded_or_rejected_with_the_cause(
    robot, tmp_path, place, topic, field, cut, scrambled
):
    source = shared("episodes", *place.split("/")) if place else robot
    path = damaged = tmp_path / source.name
    if source.suffix == ".dat":
        path = shutil.copy(source.with_suffix(".hea"), tmp_path)
    spec, content = imu_spec(topic=topic) | {"hz": 10}, source.read_bytes()
    spec["channels"][0]["field"] = field
    middle = len(content) // 2
    for changed, expected in [
        (content[: middle + 1], cut),
        (content[:middle] + b"\xfe" * 2000 + content[middle + 2000 :], scrambled),
        (b"", "unreadable"),
    ]:
        damaged.write_bytes(changed)
        details = tensor_windows(open_episode(path), spec).info["details"]
        reason = expected if expected == "unreadable" else f"{expected}_recording"
        assert expected is None or source.stem in details[reason]
        assert str(tmp_path) not in str(details)


def test_a_topic_that_mixes_sources_is_left_out_unless_it_is_asked_for(draft, tmp_path):
    writer = module("mcap_ros2.writer").Writer(str(tmp_path / "two.mcap"))
    schema = writer.register_msgdef("sensor_msgs/msg/Imu", IMU)
    for row in range(200):
        for topic, frame in (("/both", "ab"[row % 2]), ("/one", "a")):
            message = {"header": header(row * 10**7, frame), "angular_velocity": {"x": np.sin(row)}}
            writer.write_message(topic, schema, message, log_time=row * 10**7)
    writer.finish()
    assert list(draft(tmp_path / "two.mcap")[0]["streams"]) == ["one"]
    spec, said = draft(tmp_path / "two.mcap", "--topics", "b*")
    assert list(spec["streams"]) == ["both"] and "would mix several sources" in said
    assert 'did you mean "/both"' in draft(tmp_path / "two.mcap", "--topics", "/bath", expect=2)
