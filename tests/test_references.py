"""The manual's reference tables follow the code."""

import re

import approvals.server.assembly  # noqa: F401 - It loads every part's settings.
from approvals.settings import SettingsGroup
from tests.docs_examples import ROOT
from tests.references import generate

VARIABLE = r"\bAPPROVALS_[A-Z_]*[A-Z]\b"


def test_the_pages_are_as_make_docs_writes_them():
    for page, text in generate().items():
        assert page.read_text() == text, f"run `make docs` for {page.name}"


def test_the_settings_page_has_exactly_the_variables_that_the_source_names():
    patterns = ("approvals/**/*.py", "notifiers/**/*.py", "clients/typescript/src/**/*.ts")
    source = "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    declared = {name for group in SettingsGroup.__subclasses__() for name in group.variables().values()}
    listed = set(re.findall(VARIABLE, (ROOT / "docs/settings.md").read_text()))
    assert listed == declared | set(re.findall(VARIABLE, source))
