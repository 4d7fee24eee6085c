"""Seeded tables of invented people, firms and products, with skewed frequencies and typos.

Every name is put together from syllables. Households share a surname and an address, and the
branches of a chain share a name, and products come in variants, so that near misses are as
common as in real lists.
"""

import random
import re
from itertools import accumulate

import numpy as np
import pandas as pd

from benchmarks.datasets import Tables

_ONSETS = ("b br c ch cl d dr f g gr h j k l m n p r s sh st t th v w y z ").split()
_RIMES = ("a e i o u an en in on ar er or al el il ey ia ow us am et is ock ell ard ").split()
_SHORT = {
    "Street": "St", "Road": "Rd", "Avenue": "Ave", "Lane": "Ln", "Drive": "Dr", "Court": "Ct",
    "Limited": "Ltd", "Incorporated": "Inc", "Company": "Co", "Corporation": "Corp", "and": "&",
    "Services": "Svcs", "International": "Intl", "Brothers": "Bros", "North": "N", "West": "W",
}  # fmt: skip
_WAYS = ["Street", "Road", "Avenue", "Lane", "Drive", "Court"]
_FINISHES = ["Black", "White", "Silver", "Red", "Blue", "Small", "Large", "Steel", "Oak"]
_FORMS = ["Limited", "Incorporated", "Company", "Corporation", "LLC", "Group", "", ""]
_TRADES = (
    "Bakery Dental Motors Plumbing Logistics Books Hotel Pharmacy Roofing Studio Grill Market "
    "Services International Brothers Holdings Partners Academy Clinic Foods Print Insurance "
).split()


class _Inventor:
    def __init__(self, seed: int, size: int) -> None:
        self.random = random.Random(seed)
        self.variants = [0.5, 0.9, 0.7][seed % 3]
        sizes = {"given": 4000, "family": max(size // 8, 5000), "place": max(size // 200, 300)}
        self.lists = {
            kind: ([self.word() for _ in range(n)], list(accumulate(1 / (r + 8) for r in range(n))))
            for kind, n in sizes.items()
        }

    def word(self) -> str:
        pick = self.random.choice
        return "".join(pick(_ONSETS) + pick(_RIMES) for _ in range(pick([2, 2, 2, 3]))).title()

    def common(self, kind: str) -> str:
        words, weights = self.lists[kind]
        return self.random.choices(words, cum_weights=weights)[0]

    def address(self) -> dict[str, str]:
        pick, town = self.random, self.common("place")
        side = pick.choice(["", "", "", "North ", "West "])
        return {
            "street": f"{int(pick.paretovariate(0.5) * 7) % 900 + 1} {side}"
            f"{self.common('family')} {pick.choice(_WAYS)}",
            "town": town,
            "postcode": f"{sum(town.encode()) * 37 % 900 + 100}{pick.randrange(100):02}",
            "phone": f"{len(town) * 71 + 100}-{pick.randrange(1000):03}-{pick.randrange(10000):04}",
        }

    def person(self, previous: dict[str, str] | None) -> dict[str, str]:
        pick, given = self.random, self.common("given")
        lives_with_previous = previous is not None and pick.random() < 0.15
        home = (
            previous if lives_with_previous else {"surname": self.common("family")} | self.address()
        )
        host = pick.choice(["post", "mail", "inbox"])
        email = (
            f"{given[: pick.choice([1, 20])]}.{home['surname']}{pick.randrange(99)}@{host}.example"
        )
        born = f"{pick.randint(1935, 2008)}-{pick.randint(1, 12):02}-{pick.randint(1, 28):02}"
        return home | {"given_name": given, "born": born, "email": email.lower()}

    def contact(self, previous: dict[str, str] | None) -> dict[str, str]:
        """A person as a short form records one, so that each field has to count for more."""
        person = self.person(None)
        return {key: person[key] for key in ("given_name", "surname", "born", "town", "email")}

    def misfiled(self, contact: dict[str, str], noise: float) -> dict[str, str]:
        pick, changed = self.random, dict(contact)
        if pick.random() < noise / 2:
            parts, at = contact["born"].split("-"), pick.randrange(3)
            parts[at] = f"{max(int(parts[at]) + pick.choice([-10, -1, 1, 10]), 1):02}"
            changed["born"] = "-".join(parts)
        if pick.random() < noise / 6:
            changed |= {"given_name": contact["surname"], "surname": contact["given_name"]}
        if pick.random() < noise / 8:
            changed["town"] = self.common("place")
        return {key: self.retyped(value, noise) for key, value in changed.items()}

    def firm(self, previous: dict[str, str] | None) -> dict[str, str]:
        pick, draw = self.random, self.random.random()
        if previous is not None and draw < 0.1:
            return previous | self.address()
        stem = pick.choice(
            [self.word(), self.common("family"), f"{self.common('family')} and {self.word()}"]
        )
        trade = pick.choice(_TRADES)
        place = self.address()
        if previous is not None and draw < 0.2:
            place |= {key: previous[key] for key in ("street", "town", "postcode")}
        name = f"{stem} {trade} {pick.choice(_FORMS)}".strip()
        return {
            "name": name,
            "trade": trade,
            "website": f"{stem.split()[0].lower()}.example",
        } | place

    def product(self, previous: dict[str, str] | None) -> dict[str, str]:
        pick = self.random
        if previous is not None and pick.random() < self.variants:
            *line, model, finish = previous["name"].split()
            model = re.sub(
                r"\d+", lambda number: str(int(number[0]) + pick.choice([1, 1, 2, 10])), model
            )
            finish, brand = pick.choice([finish, pick.choice(_FINISHES)]), previous["brand"]
            price = float(previous["price"]) * pick.choice([1, pick.uniform(0.6, 1.6)])
        else:
            brand, finish = self.common("place"), pick.choice(_FINISHES)
            line = [brand, *(self.common("place") for _ in range(pick.randint(1, 4)))]
            letters = "".join(pick.choices("ABDEKMRSTVX", k=pick.choice([0, 0, 2, 3])))
            dash = pick.choice(["", "-"]) * bool(letters)
            model = f"{letters}{dash}{pick.randrange(10 ** pick.randint(2, 5))}"
            price = pick.lognormvariate(4, 1) + 1
        return {"name": " ".join([*line, model, finish]), "brand": brand, "price": f"{price:.2f}"}

    def relisted(self, product: dict[str, str], noise: float) -> dict[str, str]:
        """As another shop would list it. Shops seldom mistype a model, but do leave words out."""
        pick = self.random
        words = [
            w
            for w in product["name"].split()
            if pick.random() > noise * (0.3 if w.isalpha() else 0.05)
        ]
        words += [self.common("place") for _ in range(4) if pick.random() < noise / 2]
        price = float(product["price"]) * (pick.uniform(0.8, 1.2) if pick.random() < noise else 1)
        return {
            "name": " ".join(words).replace("-", pick.choice(["-", "", " "])),
            "brand": self.retyped(product["brand"], noise),
            "price": f"{price:.2f}",
        }

    def retyped(self, value: str, noise: float) -> str:
        pick = self.random
        draw, at = pick.random() / noise, pick.randrange(len(value))
        if draw < 0.3:
            return ""
        if draw < 0.6:
            typed = pick.choice("0123456789" if value[at].isdigit() else "aeiounrstlm")
            swapped = value[at : at + 2][::-1] + value[at + 2 :]
            return value[:at] + pick.choice([typed + value[at + 1 :], value[at + 1 :], swapped])
        if draw < 0.75 and not value[0].isdigit():
            return value.rsplit(" ", 1)[0] if " " in value else value[: pick.choice([1, 3, 4])]
        if draw < 1.5:
            return " ".join(_SHORT.get(word, word) for word in value.split())
        return value


def invent(kind: str, size: int, seed: int = 0, noise: float = 0.3) -> Tables:
    """`size` shuffled records of a person, contact, firm or product, about two an entity."""
    inventor = _Inventor(seed, size)
    pick, rows, entities, entity = inventor.random, [], [], None
    while len(rows) < size:
        entity = getattr(inventor, kind)(entity)
        number = len(rows)
        for _ in range(pick.choices([1, 2, 3, 4, 6], [45, 28, 15, 8, 4])[0]):
            moved = inventor.address() if kind == "person" and pick.random() < 0.06 else {}
            if kind == "product":
                rows.append(inventor.relisted(entity, noise))
            elif kind == "contact":
                rows.append(inventor.misfiled(entity, noise))
            else:
                rows.append({k: inventor.retyped(v, noise) for k, v in (entity | moved).items()})
            entities.append(number)
    order = np.random.default_rng(seed).permutation(size)
    frame = pd.DataFrame(rows).iloc[order].reset_index(drop=True)
    frame.insert(0, "id", [f"r{row}" for row in range(size)])
    return Tables([frame], [np.array(entities)[order]])
