"""The fenced examples of the manual, so that tests run what readers copy."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    """Every block of `language` on `page`, a path from the project's root."""
    fenced = re.findall(rf"^ *```{language}\n(.*?)^ *```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert fenced, f"{page} has no {language} example"
    return [textwrap.dedent(block) for block in fenced]
