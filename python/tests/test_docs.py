"""The code in the manual runs, and prints what the manual shows."""

import doctest
import re
from pathlib import Path

from support import SECRET, find_free_address, read_code_blocks, run_concurrently


def run_interactive_examples(page):
    """Check the page's `pycon` blocks, and return the variables that they define."""
    session = "\n".join(read_code_blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(session, {}, page, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    results = runner.run(test, clear_globs=False)
    assert results.attempted > 0 and results.failed == 0
    return test.globs


def run_both_parties(page, variables):
    """Run the page's two `python` blocks against each other, in the working directory."""
    Path("pair.secret").write_text(SECRET)
    address = find_free_address()
    north, south = (
        re.sub(r"[\w.]+:7000", address, code) for code in read_code_blocks(page, "python")
    )
    for future in run_concurrently(lambda: exec(north, variables), lambda: exec(south, variables)):
        future.result()


def test_interactive_examples_print_their_output():
    run_interactive_examples("python.md")


def test_listening_and_connecting_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_both_parties("python.md", {})
    assert "['192.0.2.1', '192.0.2.2', '198.51.100.7']" in capsys.readouterr().out


def test_matching_tutorial_gives_the_same_totals_over_the_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = run_interactive_examples("tutorial-matching.md")
    expected = variables.pop("ours").groups
    run_both_parties("tutorial-matching.md", variables)
    assert variables["ours"].groups == expected
