from stickbreak import datasets
from stickbreak.data.counts import as_counts


def test_measurements_match_their_sources():
    penguins = datasets.penguins().dropna(subset="body_mass_g")
    assert penguins["species"].value_counts().to_dict() == {
        "Adelie": 151,
        "Gentoo": 123,
        "Chinstrap": 68,
    }
    assert (len(datasets.galaxies()), datasets.galaxies()[77]) == (82, 26960)
    assert datasets.faithful().mean().round(3).tolist() == [3.488, 70.897]


def test_florida_is_a_count_table():
    votes = as_counts(datasets.florida()).to_frame()
    assert votes.shape == (67, 10)
    assert votes.loc["Palm Beach", "Buchanan"] == 3407


def test_paragraphs_start_in_the_year_asked_for():
    recent = datasets.state_of_the_union(since=2010)
    assert list(recent.columns) == ["text", "year", "president", "party"]
    assert recent.loc[0, ["year", "president"]].tolist() == [2010, "Barack Obama"]
    assert not recent["text"].str.contains("[Applause]", regex=False).any()
