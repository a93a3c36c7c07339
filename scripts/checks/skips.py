"""Usage: skips.py ALLOWED REPORT...

Fails if a test in the JUnit reports of pytest and CTest was skipped for a reason that the file ALLOWED does not list.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def reason_of(case: ElementTree.Element) -> str | None:
    """Why the case did not run, or None if it did."""
    skipped = case.find("skipped")
    if skipped is None:
        return "disabled" if case.get("status") == "disabled" else None
    # CTest keeps only what GoogleTest printed.
    if printed := re.search(r"(?m)^\S.*:\d+: Skipped\n(.*)", case.findtext("system-out", "")):
        return printed[1]
    # pytest words the skip of a whole module as (file, line, 'Skipped: reason').
    if of_module := re.search(r"""['"]Skipped: (.*)['"]\)$""", skipped.text or ""):
        return of_module[1]
    return skipped.get("message", "")


def main(allowed_file: str, *reports: str) -> str | None:
    lines = Path(allowed_file).read_text(encoding="utf-8").splitlines()
    allowed = [re.compile(line) for line in lines if line and not line.startswith("#")]
    cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
    skips = [(case.get("name"), reason) for case in cases if (reason := reason_of(case)) is not None]
    if len(skips) == len(cases):
        return "no test ran"
    print(f"{len(cases) - len(skips)} ran, and {len(skips)} were skipped")
    for reason, count in Counter(reason for _, reason in skips).most_common():
        print(f"{count:6}  {reason}")
    refused = [f"  {name}: {reason}" for name, reason in skips if not any(each.match(reason) for each in allowed)]
    return "\n".join([f"Skipped for a reason that is not in {allowed_file}:", *refused]) if refused else None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
