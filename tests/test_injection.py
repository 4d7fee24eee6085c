import pandas as pd
import pytest

from machop_pipeline.injection import examples
from machop_pipeline.injection.structures import inject
from machop_pipeline.matchers.topic_classifier import LearnedTopics, train_topic_classifier
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import InjectionSettings, task_settings

POSTING = (
    "Founded in 1990, we make kettles. You will design new handles. A degree is required. "
    "The salary is good. This is a part-time job. It is based in Leeds. "
    "Click here to apply. What a day!"
)
WINES = {
    "job_topics": False,
    "attributes": ["text"],
    "topics": {
        "Taste": {
            "keywords": ["cherr*", "oak"],
            "examples": ["It tastes of plums.", "A sweet, fruity flavour.", "Dry and bitter."],
        },
        "price": {"examples": ["It costs $20.", "A bottle is 9 euros.", "Cheap at 5 dollars."]},
    },
}


def sides_of(**columns):
    return Sides(read_collection(pd.DataFrame(columns)))


def structures(sides, model=None, rows=None, **settings):
    done = inject(sides, InjectionSettings(**{"classifier": "rules"} | settings), model, rows)
    return [{k: v for k, v in record.items() if v} for record in done.sides.left.records()]


def test_each_sentence_joins_its_topic_and_the_rest_is_dropped():
    sides = sides_of(title=["Designer"], Location=["UK"], text=[POSTING])

    assert structures(sides) == [
        {
            "title": "Designer",
            "company": "Founded in 1990, we make kettles.",
            "duty": "You will design new handles.",
            "qualification": "A degree is required.",
            "benefit": "The salary is good.",
            "time": "This is a part-time job.",
            "location": "UK\nIt is based in Leeds.",
        }
    ]
    done = inject(sides, InjectionSettings(classifier="rules"))
    assert done.sentences["none"] == 2
    assert done.share_dropped == pytest.approx(31 / (len(POSTING) - 7))


def test_headings_and_column_names_speak_for_their_list_items():
    text = (
        "Requirements:\r\n•SQL\r\n-Python\r\nWe are an equal opportunity employer.\nPerks\n1. Yoga"
    )
    sides = sides_of(text=[text], Responsibilities=["Sweeping"])

    assert structures(sides, attributes=["text", "responsibilities"]) == [
        {"qualification": "SQL\nPython", "benefit": "Yoga", "duty": "Sweeping"}
    ]


def test_a_record_in_which_no_topic_is_found_keeps_its_text():
    foreign = "Etsimme sairaanhoitajaa osastollemme."

    assert structures(sides_of(text=[POSTING * 2, foreign, None]))[1:] == [{"text": foreign}, {}]


def test_text_that_the_topics_mostly_miss_is_kept():
    foreign = "Etsimme sairaanhoitajaa osastollemme."

    assert structures(sides_of(text=[f"{foreign} Bonus."]), attributes=["text"]) == [
        {"benefit": "Bonus.", "text": foreign}
    ]


def test_records_off_the_shortlist_keep_their_text():
    unsorted, done = structures(sides_of(text=[POSTING, POSTING]), rows=([1], None))

    assert unsorted == {"text": POSTING}
    assert done["qualification"] == "A degree is required."


def test_the_user_s_keywords_come_before_the_built_in_ones():
    [record] = structures(
        sides_of(text=[POSTING]), topics={"school": ["degree"], "none": ["salary"]}
    )

    assert record["school"] == "A degree is required."
    assert record.keys().isdisjoint({"qualification", "benefit"})


def test_a_topic_that_is_left_out_goes_unless_it_is_all_that_a_record_says():
    sides = sides_of(text=[POSTING, "The salary is good."])

    full, short = structures(sides, leave_out=["Benefit"], attributes=["text"])

    assert "benefit" not in full and "duty" in full
    assert short == {"text": "The salary is good."}


def test_settings_that_cannot_work_say_why():
    with pytest.raises(InputError, match="no attribute 'body'"):
        structures(sides_of(text=[POSTING]), attributes=["body"])
    with pytest.raises(InputError, match="no topic"):
        task_settings(injection={"job_topics": False})
    with pytest.raises(InputError, match="'price' has no keywords"):
        structures(sides_of(text=[POSTING]), **WINES)
    with pytest.raises(InputError, match="no sentence shows the topic 'pets'"):
        examples.gather_examples(
            sides_of(text=[POSTING]), InjectionSettings(topics={"pets": ["cat"]})
        )


def test_every_example_says_where_its_label_came_from():
    settings = InjectionSettings(topics={"duty": {"examples": ["Feed the cat."]}})

    found = examples.gather_examples(sides_of(text=[f"{POSTING}\nPerks:\n- Yoga"]), settings)

    labels = {example.text: (example.topic, example.source) for example in found}
    assert labels["Feed the cat."] == ("duty", examples.USER)
    assert labels["Gym membership"] == ("benefit", examples.BUILT_IN)
    assert labels["Yoga"] == ("benefit", examples.HEADING)
    assert labels["The salary is good."] == ("benefit", examples.KEYWORD)
    assert "What a day!" not in labels


def test_the_built_in_examples_teach_topics_that_no_keyword_shows():
    sides = sides_of(text=[POSTING])
    model = train_topic_classifier(sides, InjectionSettings(classifier="learned", layers=1))

    assert model.predict(["Hamburg, Germany", "Twelve hours each week."]) == ["location", "time"]
    assert model.summary["sources"][examples.BUILT_IN] > 100
    assert 0 < model.summary["validation_f1"] <= 1


def test_a_classifier_learns_the_user_s_own_topics_and_survives_saving(tmp_path):
    sides = sides_of(text=["Full of cherries. It costs 12 euros."])
    settings = WINES | {"classifier": "learned", "layers": 1}
    train_topic_classifier(sides, InjectionSettings(**settings)).save(tmp_path)

    assert structures(sides, LearnedTopics.load(tmp_path), **settings) == [
        {"taste": "Full of cherries.", "price": "It costs 12 euros."}
    ]
