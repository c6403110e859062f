"""The sections of docs/benchmarks.md that scripts write."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE_PATH = ROOT / "docs/benchmarks.md"
END_MARK = "<!-- end of figures -->"


def format_figure(number: float) -> str:
    """Return about three significant digits, without an exponent."""
    return f"{number:.{max(0, 3 - len(str(int(number))) + (number < 0.1) + (number < 0.01))}f}"


def write_section(page_path: Path, name: str, text: str) -> None:
    """Put `text` between the section's marks, or add the section at the end of the page."""
    page = page_path.read_text(encoding="utf-8") if page_path.exists() else "# Benchmarks\n"
    start_mark = f"<!-- figures: {name} -->"
    section = f"{start_mark}\n{text}\n{END_MARK}"
    marked = re.compile(f"{re.escape(start_mark)}.*?{re.escape(END_MARK)}", re.DOTALL)
    page, found = marked.subn(lambda _: section, page)
    page_path.write_text(page if found else f"{page}\n{section}\n", encoding="utf-8")
