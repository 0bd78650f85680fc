"""The examples of a page run in order, as one script."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["python.md"])
def test_the_examples_run(python, page):
    examples = re.findall(r"^```python\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    assert python("".join(examples) + "print('ran', bool(gpujob))") == "ran True\n"
