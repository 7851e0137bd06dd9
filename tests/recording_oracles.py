"""What a recording's windows should be, from its format's own library and plain numpy."""

from fractions import Fraction

import numpy as np

from needs import module


def on_grid(spec, samples):
    """[channels, points], NaN where masked. `samples(topic, field)` gives stamps in ns and values, or None."""
    hz, tolerance_ns = Fraction(str(spec["hz"])), spec.get("tolerance_s", 0) * 1e9
    found = [samples(spec["streams"][c["stream"]].get("topic", c["stream"]), c["field"]) for c in spec["channels"]]
    t0, end = min(int(one[0][0]) for one in found if one), max(int(one[0][-1]) for one in found if one)
    grid = np.arange(int((end - t0 + tolerance_ns + 1) * hz / 10**9) + 2) * 10**9 * hz.denominator // hz.numerator
    grid = grid[grid <= end - t0 + tolerance_ns]
    series = np.full((len(found), len(grid)), np.nan)
    for row, channel, one in zip(series, spec["channels"], found, strict=True):
        if one is None:
            continue
        t, v = np.asarray(one[0], np.int64) - t0, np.asarray(one[1], np.float64)
        kept = np.isfinite(v) & np.append(t[1:] != t[:-1], True)
        t, v, gap = t[kept], v[kept], int(Fraction(str(channel["max_gap_s"])) * 10**9)
        nearest = np.rint(t * float(hz) / 1e9).astype(np.int64) * 10**9 * hz.denominator // hz.numerator
        t = np.where(abs(t - nearest) <= tolerance_ns, nearest, t)
        a, b = t.searchsorted(grid, "right") - 1, t.searchsorted(grid).clip(max=len(t) - 1)
        if channel["kind"] == "counter":
            ok = (b > 0) & (t[b] >= grid) & (t[b] - t[b - 1] <= gap) & (v[b] >= v[b - 1])
            row[ok] = (v[b] - v[b - 1])[ok] / ((t[b] - t[b - 1])[ok] / 1e9)
        elif channel["interp"] == "previous":
            row[:] = np.where((a >= 0) & (grid - t[a] <= gap), v[a], np.nan)
        else:
            assert channel["interp"] == "linear"
            line = np.interp(grid, t, v)
            if "wrap" in channel:
                low, period = channel["wrap"][0], np.ptp(channel["wrap"])
                turning = (np.interp(grid, t, np.unwrap(v, period=period)) - low) % period + low
                line = np.where(abs(v[b] - v[a]) > period / 2, turning, line)
            row[:] = np.where((a >= 0) & (t[b] >= grid) & (t[b] - t[a] <= gap), line, np.nan)
    with np.errstate(over="ignore"):
        return np.where(np.isfinite(series.astype(np.float32)), series, np.nan)


def assert_windows(dataset, episode_id, series):
    rows = dataset.where(dataset.column("episode_id") == episode_id).pick(["X", "mask"])[:]
    length, stride = dataset.info["window_points"], dataset.info["stride_points"]
    expected = np.lib.stride_tricks.sliding_window_view(series, length, axis=1)[:, ::stride].swapaxes(0, 1)
    assert rows["mask"].any() and np.array_equal(rows["mask"], ~np.isnan(expected))
    assert np.allclose(rows["X"], np.nan_to_num(expected), rtol=1e-6, atol=1e-9)


def at_path(message, field):
    for word in field.split("."):
        message = message[int(word)] if word.isdigit() else getattr(message, word)
    return message[0] if isinstance(message, bytes) else message


def of_messages(rows):
    def samples(topic, field):
        own = [(t_ns, at_path(message, field)) for name, t_ns, message in rows if name == topic]
        return ([t for t, _ in own], [float(v) for _, v in own]) if own else None

    return samples


def of_mcap(path):
    reader, decoder = module("mcap.reader"), module("mcap_ros2.decoder")
    with open(path, "rb") as file:
        decoded = reader.make_reader(file, decoder_factories=[decoder.DecoderFactory()]).iter_decoded_messages()
        return of_messages([(channel.topic, record.log_time, message) for _, channel, record, message in decoded])


def of_bag(path):
    with module("rosbags.highlevel").AnyReader([path]) as bag:
        return of_messages([(c.topic, t, bag.deserialize(raw, c.msgtype)) for c, t, raw in bag.messages()])


def at_rate(values, rate_hz):
    return np.arange(len(values)) * 10**9 // int(rate_hz), values
