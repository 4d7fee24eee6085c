"""Writes the example data. Every brand, product, business, street and town in it is invented."""

import csv
import itertools
import random
from pathlib import Path

DATA = Path(__file__).parent / "data"
rng = random.Random(7)

STARTS = ["Vel", "Quor", "Tarn", "Bris", "Olm", "Zeph", "Kest", "Mard", "Fen", "Hul", "Ast", "Drov"]
BRANDS = [start + end for start in STARTS for end in ("ixa", "undo")]
PLACES = [start + end for start in STARTS for end in ("wick", "mere", "by", "holt", "stead")]
KINDS = {
    "cordless drill": ["12 V", "18 V", "24 V"],
    "electric kettle": ["1 l", "1.5 l", "1.7 l"],
    "desk lamp": ["6 W", "9 W", "12 W"],
    "portable speaker": ["10 W", "20 W", "40 W"],
    "hiking backpack": ["22 l", "35 l", "50 l"],
    "stand mixer": ["600 W", "900 W", "1200 W"],
    "computer monitor": ["24 in", "27 in", "32 in"],
    "frying pan": ["20 cm", "24 cm", "28 cm"],
}
SERIES = ["Aero", "Compact", "Studio", "Trail", "Prime", "Classic", "Nova", "Ridge", "Metro"]
COLOURS = ["black", "white", "graphite", "red", "navy", "olive"]
PITCHES = ["", "", "", "free delivery", "new", "2-year warranty", "boxed"]
TRADES = ["Bakery", "Cycles", "Joinery", "Books", "Florist", "Print Works", "Dental", "Plumbing"]
VENUES = ["Hall", "Theatre", "Inn", "Gallery", "Pavilion", "Tea Rooms"]
ROADS = {"Street": "St", "Road": "Rd", "Lane": "Ln", "Avenue": "Ave"}


def typo(text):
    at = rng.randrange(1, len(text) - 1)
    return text[:at] + text[at + 1 :]


def sometimes(share, change, text):
    return change(text) if rng.random() < share else text


def write(name, header, rows):
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    with (DATA / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def write_products():
    catalogue, listings, matches = [], [], []
    lines = rng.sample(list(itertools.product(BRANDS, KINDS)), 150)
    listing_numbers = iter(rng.sample(range(10000, 99999), 500))
    for brand, kind in lines:
        series, letters = rng.choice(SERIES), "".join(rng.sample("BCDFGKMPRTVX", 2))
        # Sizes of one product line differ in little else, and are not matches.
        for size in rng.sample(KINDS[kind], rng.randint(1, 3)):
            model, colour = f"{letters}-{rng.randint(100, 9999)}", rng.choice(COLOURS)
            price, sku = rng.randint(15, 300) - 0.01, f"{len(catalogue) + 1:05}"
            in_catalogue = rng.random() < 0.9
            if in_catalogue:
                catalogue.append([sku, brand, f"{series} {kind}, {size}", model, colour, price])
            if rng.random() < 0.8:
                words = [
                    sometimes(0.1, typo, brand),
                    series,
                    rng.choice([model, model, model.replace("-", ""), model.lower()]),
                    sometimes(0.15, typo, kind).title(),
                    rng.choice([size, size.replace(" ", "")]),
                    rng.choice([colour, f"({colour})", ""]),
                    rng.choice(PITCHES),
                ]
                title = sometimes(0.15, str.upper, " ".join(filter(None, words)))
                listing = f"L{next(listing_numbers)}"
                listings.append([listing, title, f"{price * rng.uniform(0.85, 1.1):.2f}"])
                if in_catalogue:
                    matches.append([sku, listing])
    # Neighbours in the catalogue are often of one line, which makes them hard non-matches.
    labels = [[*pair, 1] for pair in rng.sample(matches, 40)]
    labels += [[a[0], b[1], 0] for a, b in rng.sample(list(itertools.pairwise(matches)), 40)]
    write("catalogue.csv", "id brand name model colour price", catalogue)
    write("listings.csv", "id title price", sorted(listings))
    write("product_labels.csv", "left_id right_id label", sorted(labels))
    write("product_answers.csv", "left_id right_id", matches)


def write_suppliers():
    entries = []
    towns = rng.sample(PLACES, 12)
    for number, (place, trade) in enumerate(
        rng.sample(list(itertools.product(PLACES, TRADES)), 220)
    ):
        house, street, road = rng.randint(1, 180), rng.choice(PLACES), rng.choice(list(ROADS))
        town, account = rng.choice(towns), rng.randint(100000, 999999)
        for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
            name = sometimes(0.2, typo, f"{place} {trade}") + rng.choice(["", "", " Ltd", " & Co"])
            entries.append(
                [
                    number,
                    sometimes(0.15, str.upper, name),
                    f"{house} {sometimes(0.1, typo, street)} {rng.choice([road, ROADS[road]])}",
                    sometimes(0.1, lambda _: "", town),
                    sometimes(0.25, lambda _: "", f"{place}{trade.split()[0]}.example".lower()),
                    sometimes(0.3, lambda _: "", f"AC{account}"),
                ]
            )
    rng.shuffle(entries)
    rows = [[f"S{row + 1:03}", *entry[1:]] for row, entry in enumerate(entries)]
    pairs = itertools.combinations(range(len(entries)), 2)
    same = [[rows[a][0], rows[b][0]] for a, b in pairs if entries[a][0] == entries[b][0]]
    write("suppliers.csv", "id name address town website account", rows)
    write("supplier_answers.csv", "left_id right_id", same)


def write_venues():
    """A labelled source in table format. Branches of one chain are not matches."""
    guide, bookings, matches = [], [], []
    for place, kind in rng.sample(list(itertools.product(PLACES, VENUES)), 90):
        for town in rng.sample(PLACES, rng.randint(1, 2)):
            house, street, road = rng.randint(1, 180), rng.choice(PLACES), rng.choice(list(ROADS))
            phone, number = rng.randint(1000, 9999), len(guide) + 1
            guide.append([f"G{number}", f"{place} {kind}", f"{house} {street} {road}", town, phone])
            name = rng.choice(["", "", "The "]) + sometimes(0.2, typo, f"{place} {kind}")
            address = f"{house} {sometimes(0.1, typo, street)} {rng.choice([road, ROADS[road]])}"
            extension = sometimes(0.3, lambda _: "", phone)
            bookings.append([f"B{number}", name, f"{address}, {town}", extension])
            matches.append([f"G{number}", f"B{number}"])
    write("venues/left.csv", "id name street town extension", guide)
    write("venues/right.csv", "id name address extension", bookings)
    write("venues/matches.csv", "left_id right_id", matches)


if __name__ == "__main__":
    write_products()
    write_suppliers()
    write_venues()
