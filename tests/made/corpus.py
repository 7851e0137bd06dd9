"""Made-up Greek in three tiers, with duplicates, a Latin record and an empty one."""

import json
import random
import re

_SYLLABLES = re.findall(r"\S+", "λό γον κα ὶ τῶν θε ὸν ἀρ χῇ πρὸ ἦν φι λο σο φί ᾳ μέ νη δι ξυ ψῆ βα ζω ῥή")
_TIERS = ("pristine", "repaired", "bronze")


def text(rng, words):
    """So many words, with some commas and full stops."""
    made = ("".join(rng.choices(_SYLLABLES, k=rng.randint(1, 4))) for _ in range(words))
    return " ".join(word + rng.choice(["", "", "", "", "", ",", "."]) for word in made)


def records(count=30, seed=0, words=(3, 60)):
    rng = random.Random(seed)
    return [
        {"id": f"made/{n}", "text": text(rng, rng.randint(*words)), "tier": _TIERS[n % 3], "source": "made"}
        for n in range(count)
    ]


def write_jsonl(path, lines):
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")
    return path


def settings(folder):
    made = records()
    made[1] |= {"region": "Attica", "tpq": -450, "taq": -400}
    made += [
        {"id": "copy", "text": made[0]["text"].replace(",", ""), "tier": "bronze", "source": "made"},
        {"id": "latin", "text": "λόγος, in principio erat verbum", "source": "made"},
        {"id": "blank", "text": " ... ", "source": "made"},
    ]
    folder.mkdir(parents=True, exist_ok=True)
    return {"input": [str(write_jsonl(folder / "corpus.jsonl", made))]}
