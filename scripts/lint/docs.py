"""Fails if a given Markdown page has a dead link or anchor, or names a missing source file."""

import re
import sys
from pathlib import Path

LINK = re.compile(r"\]\((?!https?:)([^\s)#]*)#?([^\s)]*)\)")
SOURCE = re.compile(r"`((?:src|bpf)/[\w./*-]*)`")
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """The anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def complaints_of(page):
    for number, line in enumerate(page.read_text().splitlines(), 1):
        for path, anchor in LINK.findall(line):
            target = page.parent / (path or page.name)
            if not target.exists():
                yield f"{page}:{number}: the link to {path} is dead"
            elif anchor and anchor not in anchors_of(target):
                yield f"{page}:{number}: {path or page.name} has no heading #{anchor}"
        for path in SOURCE.findall(line):
            # A path may be a glob, and NAME stands for any runtime.
            if not any(Path().glob(path.replace("NAME", "*"))):
                yield f"{page}:{number}: {path} does not exist"


if __name__ == "__main__":
    if complaints := [text for name in sys.argv[1:] for text in complaints_of(Path(name))]:
        sys.exit("\n".join(complaints))
