import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import needs
from fuzz.corpus_encoder import GREEK, SIGNS, check
from tensormill import Refused
from tensormill.corpus import decode, encode, encode_many
from tensormill.corpus.alphabet import load_alphabet
from tensormill.corpus.mending import mender
from tensormill.corpus.metadata import century_id, region_id
from tensormill.corpus.planes import PLANES


def as_lists(planes):
    return planes and {name: plane.tolist() for name, plane in planes.items()}


def test_a_sentence_becomes_five_planes():
    assert as_lists(encode("Ἐν ἀρχῇ, δʼ ἦν.")) == {
        "chars": [4, 12, 0, 16, 21, 6, 3, 6, 12],
        "boundary": [0, 1, 0, 0, 0, 1, 1, 0, 2],
        "dia": [4, 0, 4, 0, 0, 38, 0, 40, 0],
        "cap": [1, 0, 0, 0, 0, 0, 0, 0, 0],
        "punct": [0, 0, 0, 0, 0, 1, 0, 0, 4],
    }


@pytest.mark.parametrize("name", ["encoder_golden.jsonl", "encoder_edge_cases.jsonl"])
def test_goldens_match_alone_and_together(name):
    cases = [json.loads(line) for line in needs.shared("corpus", name).read_bytes().splitlines()]
    expected = [None if case["dropped"] else {plane: case[plane] for plane in PLANES} for case in cases]
    assert [as_lists(encode(case["text"])) for case in cases] == expected
    assert list(map(as_lists, encode_many(case["text"] for case in cases))) == expected


@given(
    st.lists(st.text(st.sampled_from(GREEK) | st.sampled_from(SIGNS) | st.characters()), min_size=1),
    st.sampled_from([0.0, 0.95]),
)
def test_planes_and_counters_equal_the_plain_twin(texts, min_share):
    check(texts, min_share)


def test_every_code_point_of_the_scripts_near_greek_encodes_as_its_decomposition():
    check([f"{chr(point)}α{chr(point)}β" for point in [*range(0x600), *range(0x1D00, 0x2300), 0xAC01, 0x2F800]], 0.0)


def test_composed_decomposed_and_oxia_spellings_encode_alike():
    text = "Ἄνδρα μοι ἔννεπε, μοῦσα, πολύτροπον· ᾠδή;"
    spellings = [unicodedata.normalize("NFD", text), text.replace("\u03cd", "\u1f7b").replace(";", "\u037e")]
    assert list(map(as_lists, encode_many(spellings))) == [as_lists(encode(text))] * 2


@pytest.mark.parametrize(
    ("alphabet", "text"),
    [
        ("greek", "Ἐν ἀρχῇ ἦν ὁ λόγος, καὶ ΘΕΟΣ· τίς: Ἀτρεΐδης; ᾯ."),
        ("latin", "Gallia est omnis dīvīsa; ça, où: naïve. Señor?"),
    ],
)
def test_planes_decode_to_their_text(alphabet, text):
    assert decode(encode(text, alphabet), alphabet) == unicodedata.normalize("NFC", text)


def test_latin_spells_out_ligatures_and_drops_greek():
    assert decode(encode("Cæsar ſaß", "latin"), "latin") == "Caesar sass"
    assert encode("verbum λόγος", "latin") is None


def test_decoding_with_another_alphabet_is_refused():
    with pytest.raises(Refused, match='"chars" has values outside 0 to 23'):
        decode(encode("xyz", "latin"))


def test_an_alphabet_comes_from_a_file(tmp_path):
    (path := tmp_path / "few.toml").write_text('letters = "аби"\n[[marks]]\nvalues = ["\\u0306"]\n', encoding="utf-8")
    planes = encode("Бай, аи!", path)
    assert (planes["chars"].tolist(), planes["dia"].tolist()) == ([1, 0, 2, 0, 2], [0, 0, 1, 0, 0])
    assert decode(planes, path) == "Бай, аи?"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('leters = "ab"', 'did you mean "letters"'),
        ('letters = "aba"', "comes twice"),
        ('letters = "añ"', "its mark under"),
        ('letters = "ab"\nvariants = {c = "x"}', "into 1 to 8 letters"),
        ('letters = "ab"\nmarks = [{values = ["x"]}]', "combining marks alone"),
        ("letters = 3", "Expected `str`"),
    ],
)
def test_a_bad_alphabet_is_refused_by_name(tmp_path, content, message):
    (path := tmp_path / "mine.toml").write_text(content, encoding="utf-8")
    with pytest.raises(Refused, match=f"mine.toml: .*{message}"):
        encode("ab", path)


@pytest.mark.parametrize(
    ("mend", "text", "before", "after"),
    [
        ("brackets", "βασι[λε]ύς", "βασι λε ύς", "βασιλεύς"),
        ("gaps", "κα[...]ος", "κα. ος", "κα ος"),
        ("all", "κα[. .]ος [θε]οῦ", "κα. ος θε οῦ", "κα ος θεοῦ"),
        ("hyphens", "λό-\n γος", "λό γος", "λόγος"),
        ("archaic", "ἄϝαναξ", "ἄ αναξ", "ἄαναξ"),
        ("elision", "δ\u0313 ἐν παρ\u0313 ἄῤῥην", "δ\u0313 ἐν παῤ ἄῤῥην", "δ ἐν παρ ἄῤῥην"),
        ("marks", "τοῖς \u0314\u0301Ελλησι", "τοῖς\u0314\u0301 Ελλησι", "τοῖς Ἕλλησι"),
        ("marks", "και é το", "καί το", "και το"),
    ],
)
def test_quirks_stay_unless_they_are_mended(mend, text, before, after):
    mended = mender([mend], load_alphabet("greek"))(text)
    assert [decode(planes) for planes in encode_many([text, mended], min_share=0)] == [before, after]


def test_removing_brackets_gives_the_inscriptions_their_words():
    lines = needs.shared("corpus", "corpus.jsonl").read_bytes().splitlines()
    texts = [json.loads(line)["text"] for line in lines if b'"isicily/' in line]
    mended = encode_many(map(mender(["brackets"], load_alphabet("greek")), texts))
    assert sum((planes["boundary"] > 0).sum() for planes in mended if planes) == pytest.approx(24_969, abs=2)


@pytest.mark.parametrize(
    ("tpq", "taq", "century"),
    [
        *[("51", "300", 9), ("-1", "0", 7), (" -450 ", "", 3), ("999", "-350", 4), ("-5000", "", 0), ("", "900", 14)],
        *[("-0", "-999", 15), ("", "", 15), ("12.5", "+3", 15), ("٣", "c. 300", 15)],
    ],
)
def test_years_give_a_century(tpq, taq, century):
    assert century_id(tpq, taq) == century


def test_regions_are_exact_names():
    assert [region_id(name) for name in ("Asia Minor", "North Africa", "attica", "")] == [0, 13, 14, 14]
