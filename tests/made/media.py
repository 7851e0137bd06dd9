"""Pictures and tones."""

import io

import numpy as np
import soundfile
from PIL import Image


def picture(seed=0, height=40, width=60):
    """Smooth RGB, so that lossy formats stay close to it."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def tone(hz=440, seconds=0.5, rate=16000):
    """With some noise, so that every band has energy."""
    t = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * hz * t) + np.random.default_rng(hz).normal(0, 0.02, len(t))).astype(np.float32)


def recorded(signal, rate=16000, format="WAV", subtype=None, **options):
    buffer = io.BytesIO()
    soundfile.write(buffer, signal, rate, subtype, format=format, **options)
    return buffer.getvalue()


def settings(folder):
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["path,label,weight"]
    for number in range(6):
        picture(number).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{('cat', 'dog')[number % 2]},{number / 2}")
    (folder / "files.csv").write_text("\n".join(lines) + "\n")
    return {"manifest": folder / "files.csv", "kind": "image", "size": "16x24"}


def audio_settings(folder):
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["path,label"]
    for number in range(4):
        (folder / f"{number}.wav").write_bytes(recorded(tone(300 * (number + 1), 0.2 + number / 10)))
        lines.append(f"{number}.wav,{('low', 'high')[number // 2]}")
    (folder / "clips.csv").write_text("\n".join(lines) + "\n")
    return {"manifest": folder / "clips.csv", "kind": "audio"}
