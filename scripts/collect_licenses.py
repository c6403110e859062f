"""Write the licence files of every crate that is compiled for this platform into one file.

MIT, BSD and similar licences require their notices to accompany an executable or a wheel.
"""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
_LICENSE_FILE_NAME = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.rs$)", re.IGNORECASE)


def run_cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked"]
    return subprocess.check_output(command, cwd=REPOSITORY, encoding="utf-8")


def collect_licenses() -> dict[str, list[str]]:
    """Map each distinct licence text to the crates that carry it."""
    # Build dependencies count, because a build script can embed their data.
    tree = run_cargo("tree", "--workspace", "--edges=normal,build", "--prefix=none")
    used_crates = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    crates_by_text = defaultdict(list)
    for package in json.loads(run_cargo("metadata", "--format-version=1"))["packages"]:
        crate = f"{package['name']} v{package['version']}"
        if package["source"] is None or crate not in used_crates:
            continue
        # The search is recursive, for the licences of bundled C libraries.
        paths = sorted(Path(package["manifest_path"]).parent.rglob("*"))
        texts = [
            path.read_text(encoding="utf-8", errors="replace").strip()
            for path in paths
            if path.is_file() and _LICENSE_FILE_NAME.match(path.name)
        ]
        for text in dict.fromkeys(texts or [f"No licence file; declared as {package['license']}."]):
            crates_by_text[text].append(crate)
    return crates_by_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output_path = parser.parse_args().output
    sections = [
        f"{'=' * 80}\n{'\n'.join(crates)}\n\n{text}\n"
        for text, crates in collect_licenses().items()
    ]
    output_path.write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
