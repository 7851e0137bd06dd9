"""MiniLM and ResNet-18 from the Hugging Face hub. These skip if a model can neither be found nor downloaded."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmarks import real_models
from benchmarks.real_models import MINILM_LAYER, RESNET_LAYER
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from numpy.testing import assert_allclose
from tokenizers import Padding, Tokenizer

import tensormill
from made.infer import one_at_a_time, write_rows
from needs import shared
from tensormill.inference import Model, Session
from tensormill.media import images_as_float

TEXTS = real_models.paragraphs()[::25][:50]


def or_skip(fetch, *arguments):
    try:
        return fetch(*arguments)
    except (EntryNotFoundError, HfHubHTTPError) as error:
        pytest.skip(f"the model is not at hand: {error}")


def tokenized(tokenizer, texts, **options):
    """Unless told otherwise, this tokenizer pads every text to 128 tokens."""
    found = tokenizer.encode_batch(list(texts), **options)
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(one, field) for one in found]) for name, field in names.items()}


def test_minilm_on_texts_of_mixed_lengths_equals_a_row_at_a_time(quick, tmp_path):
    model, vocabulary = or_skip(real_models.minilm)
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    table = write_rows(tmp_path / "docs.parquet", text=TEXTS)
    settings = {"rows": str(table), "onnx": model, "prepare": lambda batch: tokenized(tokenizer, batch["text"])}
    quick("infer", **settings, probes=MINILM_LAYER)
    quick("infer", out_dir=tmp_path / "pooled", **settings, pool="mean")
    padded = tokenized(tokenizer, TEXTS)
    lengths = padded["attention_mask"].sum(1)
    given = ({name: values[place, :length] for name, values in padded.items()} for place, length in enumerate(lengths))
    expected = one_at_a_time(model, ["last_hidden_state", MINILM_LAYER], given)
    datasets = map(tensormill.open_dataset, (tmp_path / "out", tmp_path / "pooled"))
    assert len(set(lengths)) > 20
    for alone, row, pooled in zip(expected, *datasets, strict=True):
        inner = row["probe_encoder_layer_2_output_LayerNorm_Add_1_output_0"]
        assert_allclose(inner, alone[MINILM_LAYER][0], rtol=0, atol=1e-4)
        assert_allclose(row["last_hidden_state"], alone["last_hidden_state"][0], rtol=0, atol=1e-4)
        assert_allclose(pooled["last_hidden_state"], alone["last_hidden_state"][0].mean(0), rtol=0, atol=1e-4)


def test_resnet_over_a_media_dataset_equals_a_row_at_a_time(quick, tmp_path):
    photos, model = shared("media", "photos_small.csv"), or_skip(real_models.write_resnet18, tmp_path / "net.onnx")
    quick("media", out_dir=tmp_path / "photos", manifest=photos, kind="image", size="224x224", export="none")

    def normalised(batch):
        return images_as_float(batch["image"], normalize="imagenet1k")

    quick("infer", dataset=str(tmp_path / "photos"), onnx=model, prepare=normalised, probes=RESNET_LAYER)
    both = tensormill.open_dataset(tmp_path / "photos").join(tensormill.open_dataset(tmp_path / "out"))[:]
    expected = one_at_a_time(model, ["logits", RESNET_LAYER], ({"image": one} for one in normalised(both)))
    assert len(expected) > 10 and len(set(both["logits"].argmax(1))) > 5
    assert_allclose(both["logits"], [one["logits"][0] for one in expected], rtol=0, atol=1e-4)
    assert_allclose(both["probe_layer4_0_act1"], [one[RESNET_LAYER][0] for one in expected], rtol=0, atol=1e-4)


class Embed:
    def __init__(self, model: str, vocabulary: str):
        self.session = Session(Model(Path(model)), ["last_hidden_state"])
        self.tokenizer = Tokenizer.from_file(vocabulary).compile()

    def __call__(self, batch):
        logging.getLogger("embed").warning("%d", len(batch["text"]))
        feed = tokenized(self.tokenizer, batch["text"], padding=Padding())
        hidden, mask = self.session.run(feed)["last_hidden_state"], feed["attention_mask"][..., None]
        return {"embedding": ((hidden * mask).sum(1) / mask.sum(1)).astype(np.float32)}


@pytest.mark.parametrize("key", ["id", None])
def test_map_embeds_only_the_14_rows_that_are_new_or_edited(quick, tmp_path, caplog, key):
    params = dict(zip(("model", "vocabulary"), or_skip(real_models.minilm), strict=True))
    settings = {"rows": str(tmp_path / "docs.parquet"), "key": key, "set": [params], "batch_size": 8, "keep": "id"}

    def embedded(docs, out):
        pq.write_table(pa.table({"id": list(docs), "text": list(docs.values())}), tmp_path / "docs.parquet")
        caplog.clear()
        quick("map", out_dir=tmp_path / out, function=Embed, **settings)
        seen = sum(int(record.message) for record in caplog.records if record.name == "embed")
        return seen, tensormill.open_dataset(tmp_path / out)[:]

    docs = {number: text[:80] for number, text in enumerate(TEXTS[:40])}
    assert embedded(docs, "out")[0] == 40
    docs = {-1: "On top."} | docs | {n: f"Edit {n}." for n in (2, 9, 17)} | {n: TEXTS[n][:80] for n in range(40, 50)}
    (seen, grown), (_, fresh) = embedded(docs, "out"), embedded(docs, "fresh")
    assert seen == 14 and grown["id"].tolist() == list(docs)
    assert_allclose(grown["embedding"], fresh["embedding"], rtol=0, atol=1e-4)
