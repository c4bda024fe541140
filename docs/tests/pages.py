"""Finds the commands and programs that the documentation shows."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCE = re.compile(r"^```(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Step:
    """A shell command. `output` is what it prints, if the page says."""

    command: str
    output: str | None = None


def blocks(page, *languages):
    found = FENCE.findall(page.read_text())
    return [(language, body) for language, body in found if language.split(",")[0] in languages]


def steps(page):
    """In a `sh` block each line is a command. In a `console` block, output follows each `$` line."""
    for language, body in blocks(page, "sh", "console"):
        body = body.replace("\\\n", "")
        if language == "sh":
            yield from (Step(line) for line in body.splitlines() if line)
        else:
            yield from (Step(*part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", body)[1:])


def commands_outside_blocks(page):
    unmarked = FENCE.sub(lambda block: "" if block[1] else re.sub("(?m)^", "    ", block[2]), page.read_text())
    return re.findall(r"(?m)^ {4,}((?:\$ |seenit |cargo |tail |redis-cli |redis-server |bench/|scripts/).*)", unmarked)


def links(page):
    """Each relative link, as a path and an anchor."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text()))
    return [(page.parent / path if path else page, anchor) for path, anchor in targets]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
