"""What a record's tier, region and dates become in the index."""

import re
import unicodedata

PRISTINE, REPAIRED, BRONZE = "pristine", "repaired", "bronze"
UNK_REGION, UNK_CENTURY = 14, 15

_CLEAN = {PRISTINE: 1.0, REPAIRED: 0.75, BRONZE: 0.5}
_TIERS = {PRISTINE: PRISTINE, "gold": PRISTINE, REPAIRED: REPAIRED, "silver": REPAIRED, BRONZE: BRONZE}
_REGIONS = (
    "Asia Minor",
    "Aegean Islands, incl. Crete",
    "Attica",
    "Central Greece",
    "Peloponnesos",
    "Egypt, Nubia and Cyrenaïca",
    "Northern Greece",
    "Greater Syria and the East",
    "Sicily, Italy, and the West",
    "Thrace and the Lower Danube",
    "North Shore of the Black Sea",
    "Cyprus",
    "Upper Danube",
    "North Africa",
)
_REGION_IDS = {name: place for place, name in enumerate(_REGIONS)}
YEAR = re.compile(r"-?[0-9]{1,100}")
_EARLIEST, _LATEST = -800, 600


def tier_of(name: str) -> str:
    """The three usual tiers are known in any letter case, and as gold and silver. Others keep their names."""
    return _TIERS.get(name.strip().lower(), name.strip())


def clean_of(tier: str) -> float:
    """For a record that does not say how clean it is."""
    return _CLEAN.get(tier, 1.0)


def region_id(region: str) -> int:
    return _REGION_IDS.get(unicodedata.normalize("NFC", region), UNK_REGION)


def century_id(tpq: str, taq: str) -> int:
    """From the earliest and the latest possible year, of which either may be missing."""
    if not (tpq or taq):
        return UNK_CENTURY
    texts = [text for text in (tpq.strip(), taq.strip()) if YEAR.fullmatch(text) and text != "-0"]
    years = [year for year in map(int, texts) if abs(year) != 999]  # 999 is how catalogues say "unknown"
    if not years:
        return UNK_CENTURY
    return (min(max(sum(years) // len(years), _EARLIEST), _LATEST) - _EARLIEST) // 100
