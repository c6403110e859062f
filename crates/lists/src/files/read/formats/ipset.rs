//! The output of `ipset save` and of `ipset list`.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::rules::{
    Precedence, Rules, read_rules, report_syntax_error, strip_hash_comment,
};
use crate::kind::Kind;

pub struct Ipset;

impl FormatReader for Ipset {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let is_ipset = |line: &str| match split_command(line)[..] {
            ["create" | "-N", _, set_type, ..] | ["Type:", set_type] => {
                set_type.contains(':') || set_type.ends_with("hash")
            }
            ["add" | "-A", _, element, ..] => Kind::Cidr.parse(element).is_ok(),
            _ => false,
        };
        options.kind != Kind::Text && sample.iter_statements().any(is_ipset)
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        // In the output of `ipset list`, the name of the set that is being listed.
        let mut listed_set: Option<String> = None;
        read_rules(
            input,
            builder,
            Precedence::MostSpecific,
            true,
            |line, rules| match split_command(strip_hash_comment(line))[..] {
                [] => Ok(()),
                ["add" | "-A", set, element, ref options @ ..] => {
                    read_element(set, element, options.contains(&"nomatch"), rules)
                }
                ["del" | "-D", set, element, ..] => read_element(set, element, true, rules),
                [
                    "create" | "-N" | "flush" | "-F" | "destroy" | "-X" | "swap" | "-W" | "COMMIT",
                    ..,
                ] => Ok(()),
                ["Name:", set] => {
                    listed_set = Some(set.into());
                    Ok(())
                }
                [
                    "Type:" | "Revision:" | "Header:" | "Size" | "References:" | "Number"
                    | "Members:",
                    ..,
                ] => Ok(()),
                [element, ref options @ ..] if let Some(set) = &listed_set => {
                    read_element(set, element, options.contains(&"nomatch"), rules)
                }
                _ => {
                    Err(report_syntax_error(line, "an ipset command such as add SET 192.0.2.0/24"))
                }
            },
        )
    }
}

/// The words of a command, without the program's name, global flags and any quoted comment.
fn split_command(line: &str) -> Vec<&str> {
    let command = line.split(" comment \"").next().unwrap_or_default();
    command
        .split_whitespace()
        .filter(|word| !matches!(*word, "ipset" | "-exist" | "-!" | "-q"))
        .collect()
}

fn read_element(
    set: &str,
    element: &str,
    is_exception: bool,
    rules: &mut Rules,
) -> Result<(), LineError> {
    // A tuple such as `192.0.2.1,tcp:80` does not cover the whole address.
    if element.contains(',') || !element.contains(['.', ':']) {
        rules.ignore()
    } else if !rules.select_set(set) {
        Ok(())
    } else if is_exception {
        rules.allow(Kind::Cidr, element)
    } else {
        rules.block(Kind::Cidr, element)
    }
}
