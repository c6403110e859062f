//! Checks the manual's commands that cannot be run: those that build, install or measure at length,
//! and those that a sentence only mentions. Their flags must parse, and what they name must exist.

use std::process::Command;

use crate::support::{VEILSET, get_repository_root};

const PROGRAMS: [&str; 8] =
    ["$ ", "veilset ", "cargo ", "pip ", "python ", "python3 ", "scripts/", "target/"];

/// Checks the commands between backticks.
pub fn check_prose(prose: &str) {
    reject_commands(prose.lines().filter(|line| line.starts_with("    ")));
    for span in prose.split('`').skip(1).step_by(2) {
        match split_words(span)[..] {
            // `veilset v1` starts a domain label.
            ["veilset", command, ref rest @ ..] if !["v1", "COMMAND"].contains(&command) => {
                assert_has_flags(&run_successfully(VEILSET, &[command, "--help"]), rest);
            }
            _ => drop(check_tool(span)),
        }
    }
}

pub fn reject_commands<'a>(lines: impl Iterator<Item = &'a str>) {
    for line in lines.map(str::trim_start) {
        let is_command = PROGRAMS.iter().any(|program| line.starts_with(program));
        assert!(!is_command, "no test runs `{line}`: put it in an sh or console block");
    }
}

/// Checks `line` and returns true, if it is a command of Cargo's, pip's or `scripts/`.
pub fn check_tool(line: &str) -> bool {
    let mut words = split_words(line);
    // These only say how the rest is run.
    while words.first().is_some_and(|word| ["time", "python", "python3"].contains(word)) {
        words.remove(0);
    }
    match words[..] {
        ["cargo", "+nightly", "fuzz", "run", "--fuzz-dir", directory, target, ref rest @ ..] => {
            assert!(
                read(&format!("{directory}/Cargo.toml")).contains(&format!("name = \"{target}\""))
            );
            rest.iter()
                .filter_map(|word| word.strip_prefix("-dict="))
                .for_each(|to| drop(read(to)));
        }
        ["cargo", ref rest @ ..] => check_cargo(rest),
        ["pip", "install" | "wheel", project, ..] => {
            let extra = project.trim_matches(['"', '.', '[', ']']);
            let is_declared = read("pyproject.toml").contains(&format!("\n{extra} = ["));
            assert!(extra.is_empty() || is_declared, "{line}");
        }
        [script, ref rest @ ..] if script.starts_with("scripts/") && script != "scripts/" => {
            assert_has_flags(&read(script), rest);
        }
        [program, ref rest @ ..] if program.starts_with("target/release/examples/") => {
            let example = format!("examples/{}.rs", program.rsplit('/').next().unwrap());
            let crates = get_repository_root().join("crates").read_dir().unwrap();
            let mut sources = crates.map(|directory| directory.unwrap().path().join(&example));
            let source = sources.find_map(|path| std::fs::read_to_string(path).ok()).expect(line);
            assert!(
                rest.first().is_none_or(|mode| source.contains(&format!("{mode:?}"))),
                "{line}"
            );
        }
        _ => return false,
    }
    true
}

fn check_cargo(words: &[&str]) {
    let own = words.split(|&word| word == "--").next().unwrap();
    // Cargo reads the flags before it comes to `--help`. Outside a project it can build nothing.
    run_successfully(env!("CARGO"), &[own, &["--help"]].concat());

    let value = |flag: &str| own.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
    if let Some(path) = value("--path") {
        read(&format!("{path}/Cargo.toml"));
    }
    let Some(package) = value("-p") else { return };
    let directory = format!("crates/{}", package.trim_start_matches("veilset-"));
    assert!(read(&format!("{directory}/Cargo.toml")).contains(&format!("name = \"{package}\"")));
    for (flag, targets) in [("--example", "examples"), ("--bench", "benches")] {
        value(flag).inspect(|name| drop(read(&format!("{directory}/{targets}/{name}.rs"))));
    }
    match own {
        ["bench", ..] => {
            assert!(get_repository_root().join(directory).join("benches").is_dir(), "{own:?}")
        }
        ["test", "-p", _, filter] => {
            let directory = get_repository_root().join(directory);
            run_successfully(
                "grep",
                &["-rq", &format!("fn \\w*{filter}"), directory.to_str().unwrap()],
            );
        }
        _ => {}
    }
}

fn split_words(line: &str) -> Vec<&str> {
    line.split_whitespace().take_while(|&word| word != "#").collect()
}

fn assert_has_flags(usage: &str, words: &[&str]) {
    for flag in words.iter().filter(|word| word.starts_with("--")) {
        let mut known = usage.split(|c: char| c != '-' && !c.is_alphanumeric());
        assert!(known.any(|known| known == *flag), "there is no {flag}, in {words:?}");
    }
}

fn read(path: &str) -> String {
    let text = std::fs::read_to_string(get_repository_root().join(path));
    text.unwrap_or_else(|error| panic!("the manual names {path}: {error}"))
}

fn run_successfully(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).current_dir("/").output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{program} {arguments:?} failed: {messages}");
    String::from_utf8(output.stdout).unwrap()
}
