"""The examples do what they say, and the page says what was measured."""

from experiments.examples import in_rsl_rl, in_sb3
from experiments.studies.weights import run, trainers
from tests.test_docs import ROOT


def test_the_example_for_rsl_rl_lowers_the_bonus_that_misleads():
    weights = in_rsl_rl.main(iterations=4)
    assert weights["east"] < 0.1 <= -weights["distance"]


def test_the_example_for_sb3_lowers_the_cost_of_effort():
    assert in_sb3.main(steps=6144)["effort"] < 10


def test_the_page_has_the_table_of_the_committed_runs():
    page = (ROOT / "docs/integrations.md").read_text("utf-8")
    assert trainers.table(run.rows(trainers.RESULTS)) in page
