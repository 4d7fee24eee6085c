"""Splink with the rules of its example "Linking a dataset of real historical persons".

The rules, comparisons, training steps and cut-off are the example's. It is spared what only its
charts need, and it trains on a sample where a large table gives more pairs than training needs.

On the generated people those settings merge households. `tuned` is what a user would do next:
compare the two names apart, add gender, and raise the cut-off. It takes the best cut-off for a
million people of another seed, found with the answers, which a user does not have.
"""

import sys

import duckdb
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

CUT_OFF, TUNED_CUT_OFF = 0.95, 0.99999
LARGE_TABLE, TRAINING_PAIRS = 200_000, 1e6


def start(column: str, letters: int) -> str:
    return f"substr({column}, 1, {letters})"


BLOCKS = [
    (start("first_name", 3), start("surname", 4)),
    ("surname", "dob"),
    ("first_name", "dob"),
    ("postcode_fake", "first_name"),
    ("postcode_fake", "surname"),
    ("dob", "birth_place"),
    *((start("postcode_fake", 3), column) for column in ("dob", "first_name", "surname")),
    (start("first_name", 2), start("surname", 2), start("dob", 4)),
]
SURE_MATCHES = [
    ("first_name", "surname", "dob"),
    (start("first_name", 2), "surname", start("postcode_fake", 2)),
    ("dob", "postcode_fake"),
]
TRAINING_BLOCKS = [("first_name", "surname"), ("dob",)]


def comparisons(tuned: bool) -> list:
    names = [
        compare.ForenameSurnameComparison(
            "first_name", "surname", forename_surname_concat_col_name="both_names"
        )
    ]
    if tuned:
        names = [
            *map(compare.NameComparison, ["first_name", "surname"]),
            compare.ExactMatch("gender"),
        ]
    return [
        *names,
        compare.DateOfBirthComparison("dob", input_is_string=True),
        compare.PostcodeComparison("postcode_fake"),
        *(
            compare.ExactMatch(column).configure(term_frequency_adjustments=True)
            for column in ("birth_place", "occupation")
        ),
    ]


def trained_linker(records: str, tuned: bool) -> Linker:
    connection = duckdb.connect()
    connection.execute(
        "create table people as select id as unique_id, first_name, surname, dob, postcode_fake, "
        "birth_place, gender, occupation, first_name || ' ' || surname as both_names "
        "from read_csv(?, all_varchar = true)",
        [records],
    )
    [(size,)] = connection.sql("select count(*) from people").fetchall()
    settings = SettingsCreator(
        link_type="dedupe_only",
        blocking_rules_to_generate_predictions=[block_on(*block) for block in BLOCKS],
        comparisons=comparisons(tuned),
        retain_matching_columns=False,
    )
    linker = Linker(DuckDBAPI(connection).register("people"), settings)
    training = linker.training
    training.estimate_probability_two_random_records_match(
        [block_on(*block) for block in SURE_MATCHES], recall=0.6
    )
    training.estimate_u_using_random_sampling(max_pairs=5e6, seed=0)
    for block in TRAINING_BLOCKS:
        training.estimate_parameters_using_expectation_maximisation(
            block_on(*block),
            estimate_without_term_frequencies=True,
            max_pairs=TRAINING_PAIRS if size > LARGE_TABLE else None,
        )
    return linker


if __name__ == "__main__":
    tuned = sys.argv[3:] == ["tuned"]
    linker, cut_off = trained_linker(sys.argv[1], tuned), TUNED_CUT_OFF if tuned else CUT_OFF
    pairs = linker.inference.predict(threshold_match_probability=cut_off)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, cut_off)
    clusters.as_duckdbpyrelation().select("unique_id as id, cluster_id as cluster").to_csv(
        sys.argv[2]
    )
