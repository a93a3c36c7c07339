"""The manual's links, options, messages and stages, against the pages and the program."""

import re

import pytest

from manual.pages import FENCE, PAGES, ROOT, text_of

SOURCE_FOLDERS = ("analysis", "core", "engine", "gpu", "io", "metadata", "plugin")


@pytest.fixture(scope="module")
def source():
    """With adjacent string literals joined."""
    paths = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.[ch]pp")]
    return re.sub(r'"\s*"', "", "".join(path.read_text("utf-8") for path in paths))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_the_links_lead_somewhere(path):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", path.read_text("utf-8"))):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"(docs/{page})" not in text_of("README.md")] == ["README.md"]


def test_the_manual_lists_the_options_of_the_help_and_no_others(run):
    heads = dict(
        re.findall(r"^  (-[-\w]+)(?:, --\w+)?((?: [A-Z][A-Z_0-9]*\b)*(?:\.\.\.)?)", run("--more").stdout, re.MULTILINE)
    )
    assert len(heads) > 60
    tables = text_of("options.md").partition("| Option |")[2]
    cells = re.findall(r"^\| (`-.*?`) \|", tables, re.MULTILINE)
    listed = re.findall(r"`(-[-\w]+)(.*?)`", " ".join(cells))
    assert sorted(name for name, _ in listed) == sorted(heads)
    assert [name for name, values in listed if values not in ("", heads[name])] == []


@pytest.mark.parametrize(("command", "page"), [("project", "projection.md"), ("subtract", "subtraction.md")])
def test_a_command_s_page_has_the_options_that_only_it_takes(run, command, page):
    own, common = (
        set(re.findall(r"^  (-[-\w]+)", run(*words).stdout, re.MULTILINE))
        for words in ([command, "--help"], ["--more"])
    )
    assert len(own - common) > 2
    assert [name for name in own - common if not re.search(rf"{name}\b", text_of(page))] == []


def test_the_troubles_quote_the_program_s_messages(source):
    cells = re.findall(r"^\| (`.*?`) \|", text_of("troubles.md"), re.MULTILINE)
    quotes = re.findall(r"`(.*?)`", " ".join(cells))
    assert len(quotes) > 60
    assert [quote for quote in quotes if quote not in source] == []


def test_the_stages_are_those_of_a_run():
    code = "".join(
        path.read_text("utf-8")
        for folder in ("audit", "cli", "pipeline")
        for path in (ROOT / "plugin" / folder).rglob("*.[ch]pp")
    )
    calls = re.findall(r"\blap\((.*)\);|stage_name\(\) const override \{(.*)\}", code)
    table = text_of("outputs.md").partition("| Stage |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE)))
    assert set(listed) == set(re.findall(r'"(\w+)"', " ".join(map("".join, calls))))
