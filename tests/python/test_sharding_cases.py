"""The cases that xla-sharding is tested on are what the installed jaxlib says."""

import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "xla-sharding" / "tests" / "jaxlib_cases.py"


def test_the_committed_cases_are_current():
    generator = runpy.run_path(str(SCRIPT))
    assert generator["CASES"].read_text().splitlines() == list(generator["lines"]())
