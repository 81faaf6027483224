"""Prints each part's figures as a Markdown table."""

import sys

import copying
import fleet
import operations

PARTS = {
    "copy": copying.compare,
    "growth": copying.growth,
    "operations": operations.compare,
    "fleet": fleet.time_all,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}.")
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
