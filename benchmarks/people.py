"""Seeded records of invented people, in the columns of splink-historical-50k.

python -m benchmarks.people SIZE FILE [SEED]

Every size is a sample of one country, whose values are about as many and as skewed as those of
England. People live in households, which share a postcode and mostly a surname, and which hold
twins and children named after a parent. Most people have one record. Every record is entered
with its own mistakes, so none is the clean original.
"""

import sys
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

RECORDS_A_PERSON = {1: 0.65, 2: 0.2, 3: 0.08, 4: 0.035, 5: 0.015, 6: 0.01, 8: 0.007, 12: 0.003}
PEOPLE_A_HOUSEHOLD = {1: 0.45, 2: 0.33, 3: 0.11, 4: 0.08, 5: 0.03}
POSTCODES = 1_400_000
# The chance of each, for each record.
MISSING = {
    "first_name": 0.01, "surname": 0.01, "dob": 0.08, "birth_place": 0.12,
    "postcode_fake": 0.1, "gender": 0.08, "occupation": 0.3,
}  # fmt: skip
MISTYPED = {
    "first_name": 0.05, "surname": 0.06, "birth_place": 0.03, "postcode_fake": 0.04,
    "occupation": 0.02,
}  # fmt: skip
NICKNAME, INITIAL, NAMES_SWAPPED, MIDDLE_NAME_LEFT_OUT = 0.07, 0.03, 0.015, 0.5
MOVED, NEW_OCCUPATION, WIFE_UNDER_MAIDEN_NAME, WRONG_GENDER = 0.1, 0.12, 0.06, 0.005
WRONG_DIGIT_IN_DATE, DAY_FOR_MONTH, YEAR_ALONE = 0.04, 0.02, 0.02

_ONSETS = "b c d h l m r s t w  p g f k n j br ch st sh gr cr v th cl tr fr bl dr y wh sp fl z pr"
_VOWELS = "a e o i u a e ea ou oo ai ee y ie ow ay oa au"
_CODAS = " n r l  s ll m t d ck rt nd ng tt rd rn ld x nt ss th lt ff rk b p sh dg mp"
_ENDINGS = {
    "male": " an  er on in o el us ard ick ew y as ey am",
    "female": "a ie y ine a elle ia een ette  ah e ly ice ny",
    "surname": " son s er ton  ley man ford ing ell well wood ett by ham ins field o i ey worth",
    "town": "ton ham  ford ley bury field wick by worth borough bridge mouth den stead pool",
    "occupation": "er ist or ian ant eer",
}
_LETTERS = np.frombuffer(b"abdefghjlnpqrstuwxyz", "S1")


@dataclass(frozen=True)
class Vocabulary:
    words: np.ndarray
    shares: np.ndarray

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.choice(len(self.words), count, p=self.shares)


def _zipf(size: int, head: float, exponent: float) -> np.ndarray:
    weights = (np.arange(size, dtype=float) + head) ** -exponent
    return weights / weights.sum()


def _joined(*parts: np.ndarray | bytes) -> np.ndarray:
    return reduce(np.strings.add, parts)


def _words(random: np.random.Generator, kind: str, size: int) -> np.ndarray:
    """Distinct words of one or two syllables and an ending. The first are the most ordinary."""
    count = 3 * size

    def part(options: str) -> np.ndarray:
        choices = np.array(options.split(" "), "S")
        return random.choice(choices, count, p=_zipf(len(choices), 4, 1))

    second = np.where(random.random(count) < 0.35, _joined(part(_VOWELS), part(_CODAS)), b"")
    words = _joined(part(_ONSETS), part(_VOWELS), part(_CODAS), second, part(_ENDINGS[kind]))
    words = words[np.strings.str_len(words) > 3]
    return words[np.sort(np.unique(words, return_index=True)[1])[:size]]


class Country:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random

        def vocabulary(kind: str, size: int, head: float, exponent: float) -> Vocabulary:
            return Vocabulary(_words(random, kind, size), _zipf(size, head, exponent))

        # The commonest holds 3.5% of men, 1.8% of women, 1.1% of surnames and 2.7% of people.
        self.men = vocabulary("male", 15_000, 16, 1.55)
        self.women = vocabulary("female", 20_000, 30, 1.5)
        self.surnames = vocabulary("surname", 250_000, 7, 0.97)
        self.towns = vocabulary("town", 7_000, 5, 1)
        jobs = vocabulary("occupation", 1_500, 8, 1.3)
        fields = random.choice(_words(random, "surname", 150), len(jobs.words))
        titles = _joined(fields, b" ", random.choice(jobs.words[:60], len(jobs.words)))
        self.jobs = Vocabulary(
            np.where(random.random(len(titles)) < 0.5, titles, jobs.words), jobs.shares
        )
        self.first_names = np.concatenate([self.men.words, self.women.words])
        count = len(self.first_names)
        short = _joined(self.first_names.astype("S3"), random.choice([b"", b"y", b"ie"], count))
        # Some nicknames, like Bill and Peggy, look nothing like the name.
        self.nicknames = np.where(random.random(count) < 0.2, random.permutation(short), short)
        self.areas = random.choice(_joined(*random.choice(_LETTERS, (2, 120))), 7_000)
        self.first_district = random.integers(1, 30, 7_000)

    def first_name(self, female: np.ndarray) -> np.ndarray:
        women = len(self.men.words) + self.women.draw(self.random, len(female))
        return np.where(female, women, self.men.draw(self.random, len(female)))

    def postcode(self, town: np.ndarray) -> np.ndarray:
        """A town has postcodes in proportion to its people, and they begin alike."""
        unit = self.random.integers(np.ceil(self.towns.shares[town] * POSTCODES).astype(int))
        district, sector = self.first_district[town] + unit // 1500, (town + unit // 300) % 10
        letters = (town * 37 + unit % 300) % 400
        numbers = np.arange(100).astype("S2")
        return _joined(
            self.areas[town], numbers[district], b" ", numbers[sector],
            _LETTERS[letters // 20], _LETTERS[letters % 20],
        )  # fmt: skip


def _counts(random: np.random.Generator, shares: dict[int, float], total: int) -> np.ndarray:
    """For each of `total` members, the number of its group."""
    sizes = random.choice(list(shares), total, p=list(shares.values()))
    return np.repeat(np.arange(total), sizes)[:total]


def _population(country: Country, count: int) -> dict[str, np.ndarray]:
    """A household is its head, then a partner, then children."""
    random, everyone = country.random, np.arange(count)

    def chance(share: float) -> np.ndarray:
        return random.random(count) < share

    household = _counts(random, PEOPLE_A_HOUSEHOLD, count)
    head = np.searchsorted(household, household)
    partner, child = everyone - head == 1, everyone - head > 1
    female = chance(0.5)
    female = np.where(partner & chance(0.95), ~female[head], female)
    first_name = country.first_name(female)
    junior = child & (female == female[head]) & chance(0.05)
    first_name = np.where(junior, first_name[head], first_name)
    own_surname = country.surnames.draw(random, count)
    # Seven couples in ten share a surname, which is the man's, and children mostly bear it.
    is_couple = np.bincount(household)[household] > 1
    father = head + (is_couple & female[head])
    shares_name = np.where(child, chance(0.9), chance(0.7)[head])
    surname = np.where(shares_name, own_surname[father], own_surname)
    town = country.towns.draw(random, count)[head]
    birth_place = np.where(
        chance(np.where(child, 0.75, 0.4)), town, country.towns.draw(random, count)
    )
    has_children = np.bincount(household)[household] > 2
    year = random.triangular(1930, 1975, np.where(has_children, 1985, 2005))[head]
    year += partner * random.normal(0, 4, count) + child * random.uniform(20, 38, count)
    born = ((year - 1970) * 365.25).astype("datetime64[D]")
    twin = (everyone - head > 2) & chance(0.04)
    return {
        "female": female,
        "first_name": first_name,
        "middle_name": np.where(chance(0.75), country.first_names[country.first_name(female)], b""),
        "surname": surname,
        "maiden_name": np.where(female & ~child, own_surname, surname),
        "born": born[everyone - twin],
        "birth_place": birth_place[everyone - twin],
        "town": town,
        "postcode": country.postcode(town)[head],
        "occupation": country.jobs.draw(random, count),
    }


def _mistyped(random: np.random.Generator, words: np.ndarray) -> np.ndarray:
    """Each word with one character replaced, dropped, doubled, or swapped with the next."""
    width, rows = words.itemsize + 2, np.arange(len(words))
    letters = words.astype(f"S{width}").view(np.uint8).reshape(-1, width)
    kind = random.integers(4, size=len(words))
    at = random.integers(np.maximum(np.strings.str_len(words) - (kind == 3), 1))
    past = np.arange(width - 1) - at[:, None]
    shift = np.select(
        [kind[:, None] == k for k in (1, 2, 3)],
        [past >= 0, -1 * (past > 0), 1 * (past == 0) - (past == 1)],
    )
    typed = np.take_along_axis(letters, np.arange(width - 1) + shift, axis=1)
    is_digit = letters[rows, at] - ord("0") < 10
    other = np.where(
        is_digit, *(random.integers(a, z, len(words)) for a, z in ((48, 58), (97, 123)))
    )
    typed[rows, at] = np.where(kind == 0, other, typed[rows, at])
    return typed.view(f"S{width - 1}").ravel()


def _entered(country: Country, person: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One record of each of these people."""
    random, count = country.random, len(person["born"])

    def sometimes(share: float, changed: np.ndarray | bytes, usual: np.ndarray) -> np.ndarray:
        return np.where(random.random(count) < share, changed, usual)

    first_name = country.first_names[person["first_name"]]
    first_name = sometimes(NICKNAME, country.nicknames[person["first_name"]], first_name)
    surname = sometimes(WIFE_UNDER_MAIDEN_NAME, person["maiden_name"], person["surname"])
    moved_to = sometimes(0.4, country.towns.draw(random, count), person["town"])
    job = sometimes(NEW_OCCUPATION, country.jobs.draw(random, count), person["occupation"])
    female = sometimes(WRONG_GENDER, ~person["female"], person["female"])
    record = {
        "first_name": sometimes(INITIAL, first_name.astype("S1"), first_name),
        "surname": country.surnames.words[surname],
        "dob": _dates(random, person["born"]),
        "birth_place": country.towns.words[person["birth_place"]],
        "postcode_fake": sometimes(MOVED, country.postcode(moved_to), person["postcode"]),
        "gender": np.where(female, b"female", b"male"),
        "occupation": country.jobs.words[job],
    }
    for column, share in MISTYPED.items():
        chosen = random.random(count) < share
        typed = _mistyped(random, record[column][chosen])
        record[column] = record[column].astype(typed.dtype)
        record[column][chosen] = typed
    for column, share in MISSING.items():
        record[column] = sometimes(share, b"", record[column])
    names = record["first_name"], record["surname"]
    record["first_name"], record["surname"] = np.where(
        random.random(count) < NAMES_SWAPPED, names[::-1], names
    )
    return record | {"middle_name": sometimes(MIDDLE_NAME_LEFT_OUT, b"", person["middle_name"])}


def _dates(random: np.random.Generator, born: np.ndarray) -> np.ndarray:
    text = born.astype("S10")
    digits = text.view(np.uint8).reshape(-1, 10)
    wrong, swapped, year_alone = (
        np.flatnonzero(random.random(len(born)) < share)
        for share in (WRONG_DIGIT_IN_DATE, DAY_FOR_MONTH, YEAR_ALONE)
    )
    digits[wrong, random.choice([2, 3, 6, 9], len(wrong))] = random.integers(48, 58, len(wrong))
    digits[swapped] = digits[swapped][:, [0, 1, 2, 3, 4, 8, 9, 7, 5, 6]]
    digits[year_alone, 4:] = np.frombuffer(b"-01-01", np.uint8)
    return text


def people(size: int, seed: int) -> tuple[pa.Table, pa.Table]:
    """`size` shuffled records, and the truth as the columns id and cluster."""
    random = np.random.default_rng(seed)
    country = Country(random)
    person = _counts(random, RECORDS_A_PERSON, size)
    population = _population(country, person[-1] + 1)
    person = random.permutation(person)
    entered = _entered(country, {key: values[person] for key, values in population.items()})
    columns = {
        key: pa.array(values, mask=values == b"").cast(pa.binary()).cast(pa.string())
        for key, values in entered.items()
    }

    def spaced(*names: pa.Array) -> pa.Array:
        text = pc.binary_join_element_wise(*(name.fill_null("") for name in names), " ")
        text = pc.utf8_trim_whitespace(pc.replace_substring(text, "  ", " "))
        return pc.if_else(pc.equal(text, ""), None, text)

    ids = pc.binary_join_element_wise("r", pa.array(np.arange(size)).cast(pa.string()), "")
    first, middle, last = columns["first_name"], columns.pop("middle_name"), columns["surname"]
    names = {"full_name": spaced(first, middle, last), "first_and_surname": spaced(first, last)}
    return pa.table({"id": ids} | names | columns), pa.table({"id": ids, "cluster": person})


def write_people(size: int, path: Path, seed: int) -> None:
    """The records go to `path`, and the truth beside them."""
    plain = csv.WriteOptions(quoting_style="none", quoting_header="none")
    for table, file in zip(people(size, seed), (path, truth_of(path)), strict=True):
        csv.write_csv(table, file, plain)


def truth_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}-truth.csv")


if __name__ == "__main__":
    write_people(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
