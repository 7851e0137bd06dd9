"""The plain versions that the media benchmark compares with."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageOps

SIZE = 224


def decode_image(path):
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        return np.asarray(rgb.resize((SIZE, SIZE), Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def image_batch(paths, threads):
    with ThreadPoolExecutor(threads) as pool:
        return np.stack(list(pool.map(decode_image, paths)))


def entropy_decode(paths, threads):
    def smallest(path):
        with Image.open(path) as image:
            image.draft(None, (1, 1))
            image.load()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(smallest, paths))


def kaldi_fbank(path):
    import kaldi_native_fbank as knf
    import soundfile

    signal, rate = soundfile.read(path, dtype="float32")
    options = knf.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.mel_opts.num_bins = rate, 0, 80
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(rate, (signal * 32768).tolist())
    bank.input_finished()
    return np.array([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])
