//! Runs the shell blocks of every page of the manual, and of the snapshots of messages.
//!
//! An `sh` block must succeed. In a `console` block, commands follow `$ `, and the other lines are
//! what they must print. A block that waits for a partner runs together with the next.

use veilset::Protocol;

use crate::mentions;
use crate::support::*;

const SHOWN_ADDRESS: &str = "127.0.0.1:7000";
/// The blocks that `python/tests` or rustdoc runs.
const RUN_ELSEWHERE: &[(&str, &str)] = &[
    ("docs/rust.md", "rust"),
    ("docs/python.md", "python"),
    ("docs/python.md", "pycon"),
    ("docs/tutorial-matching.md", "python"),
    ("docs/tutorial-matching.md", "pycon"),
    ("docs/ray.md", "python"),
    ("docs/ray.md", "console"),
];

struct Block {
    script: String,
    expected: Option<String>,
}

/// The blocks to run here. The page's other commands are checked on the way.
fn parse_blocks(page: &str, text: &str) -> Vec<Block> {
    text.split("```").step_by(2).for_each(mentions::check_prose);
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let block = |(language, text): (&str, &str)| match language {
        _ if RUN_ELSEWHERE.contains(&(page, language)) => None,
        "console" => Some(parse_transcript(text)),
        "sh" => Some(parse_script(text)),
        // An excerpt of the source is no command.
        "toml" | "rust,ignore" => None,
        "ini" | "crontab" => {
            let commands = text.lines().filter_map(|line| line.split_once("/bin/veilset "));
            commands.for_each(|(_, words)| mentions::check_prose(&format!("`veilset {words}`")));
            None
        }
        "text" => {
            mentions::reject_commands(text.lines());
            None
        }
        _ => panic!("no test runs a block of {language:?} in {page}"),
    };
    fenced.filter_map(block).collect()
}

fn parse_script(text: &str) -> Block {
    let text = text.replace("\\\n", "").replace("cargo run --release --", "veilset");
    let run = text.lines().filter(|line| !mentions::check_tool(line)).map(shorten_benchmark);
    Block { script: format!("set -e\n{}", Vec::from_iter(run).join("\n")), expected: None }
}

/// A benchmark on few items. Any other command stays as it is.
fn shorten_benchmark(line: &str) -> String {
    if !line.contains("veilset bench") {
        return line.to_owned();
    }
    let mut words = Vec::from_iter(line.split(" #").next().unwrap().split_whitespace());
    for (flag, few) in [("--items", "300"), ("--peer-items", "20")] {
        match words.iter().position(|&word| word == flag) {
            Some(index) => words[index + 1] = few,
            None => words.extend([flag, few]),
        }
    }
    words.join(" ")
}

fn parse_transcript(text: &str) -> Block {
    let (mut script, mut expected) = (String::new(), String::new());
    for line in text.split_inclusive('\n') {
        match line.strip_prefix("$ ") {
            Some(command) => script += command,
            None if script.ends_with("\\\n") => script += line,
            None => expected += line,
        }
    }
    Block { script, expected: Some(expected) }
}

/// The lines without what differs between runs or machines: times, traffic and identifiers.
fn normalize_lines(text: &str) -> Vec<String> {
    let mask = |line: &str| {
        let line = line.split(": about ").next().unwrap();
        let line = if line.starts_with("Ran ") { line.split(" in ").next().unwrap() } else { line };
        let line = match line.split_at_checked(32) {
            Some((id, rest)) if id.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                format!("ID{rest}")
            }
            _ => line.to_owned(),
        };
        let is_protocol =
            |word: &str| line.contains(" against ") && word.parse::<Protocol>().is_ok();
        Vec::from_iter(line.split(' ').filter(|word| !is_protocol(word))).join(" ")
    };
    let lines = text.lines().filter(|line| {
        !["Waiting for the peer", "Estimated against"].iter().any(|start| line.starts_with(start))
    });
    let mut lines = Vec::from_iter(lines.map(mask));
    lines.chunk_by_mut(|a, b| a.starts_with("ID") && b.starts_with("ID")).for_each(<[_]>::sort);
    lines
}

/// Returns the number of blocks that it ran.
fn check(page: &str, text: &str) -> usize {
    let directory = TestDirectory::empty();
    std::os::unix::fs::symlink(
        get_repository_root().join("examples"),
        directory.get_path("examples"),
    )
    .unwrap();
    let address = find_free_address().to_string();
    let start = |block: &Block| {
        directory
            .spawn_shell(&format!("exec 2>&1\n{}", block.script.replace(SHOWN_ADDRESS, &address)))
    };
    let compare = |block: &Block, process: Process| match &block.expected {
        Some(expected) => {
            let printed = process.wait_for_exit().stdout.replace(&address, SHOWN_ADDRESS);
            assert!(
                normalize_lines(&printed) == normalize_lines(expected),
                "{}printed:\n{printed}",
                block.script
            );
        }
        None => drop(process.wait_for_exit().assert_success()),
    };
    let blocks = parse_blocks(page, text);
    let (count, mut blocks) = (blocks.len(), blocks.iter());
    while let Some(block) = blocks.next() {
        let process = start(block);
        if block.script.contains(&format!("--listen {SHOWN_ADDRESS}")) {
            let partner = blocks.next().expect("a block for the partner");
            compare(partner, start(partner));
        }
        compare(block, process);
    }
    count
}

fn check_file(page: &str) -> usize {
    check(page, &std::fs::read_to_string(get_repository_root().join(page)).unwrap())
}

#[test]
fn every_page_of_the_manual() {
    let files = get_repository_root().join("docs").read_dir().unwrap();
    let pages = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    let pages = pages.filter(|page| page.ends_with(".md")).chain(["README.md".to_owned()]);
    // A failure shows its page as the name of its thread.
    let start = |page: String| {
        std::thread::Builder::new().name(page.clone()).spawn(move || check_file(&page)).unwrap()
    };
    let output = Vec::from_iter(Vec::from_iter(pages.map(start)).into_iter().map(|run| run.join()));
    assert!(output.into_iter().map(Result::unwrap).sum::<usize>() > 0);
}

#[test]
fn messages() {
    assert!(check_file("crates/cli/tests/cli/messages.md") > 0);
}

#[test]
fn a_command_that_is_wrong_or_that_nothing_runs_fails_its_page() {
    let pages = [
        "```\nveilset demo\n```",
        "```python\nimport veilset\n```",
        "```text\n$ veilset demo\n```",
        "Like so:\n\n    veilset demo\n",
        "```sh\nveilset bench --no-such-flag\n```",
        "```sh\ncargo build --no-such-flag\n```",
        "```console\n$ veilset --version\nno such version\n```",
        "`veilset check --no-such-flag`",
        "`cargo bench -p veilset-lists --bench missing`",
        "`cargo test -p veilset-lists missing_test`",
        "`cargo +nightly fuzz run --fuzz-dir .fuzz missing`",
        "`python scripts/missing.py`",
        "`scripts/figures.py --no-such-flag`",
        "`pip install \".[missing]\"`",
    ];
    for text in pages {
        assert!(std::panic::catch_unwind(|| check("docs/new.md", text)).is_err(), "{text}");
    }
}
