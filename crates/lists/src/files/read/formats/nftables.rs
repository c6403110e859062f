//! The named sets of an nftables ruleset: `elements = { … }`, `add element … { … }` and `define`.

use crate::files::builder::Builder;
use crate::files::content_error::ContentError;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::rules::{Precedence, Rules, read_rules};
use crate::kind::Kind;

/// No statement that declares elements has more words before its brace.
const MAX_WORDS: usize = 16;

pub struct Nftables;

impl FormatReader for Nftables {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let is_statement = |line: &str| match Vec::from_iter(line.split_whitespace().take(2))[..] {
            ["table" | "set" | "define" | "elements", _] => line.contains('{'),
            ["add" | "flush", "table" | "set" | "element" | "ruleset"] => true,
            _ => false,
        };
        options.kind != Kind::Text && sample.iter_statements().any(is_statement)
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        let mut parser = Parser::default();
        read_rules(input, builder, Precedence::MostSpecific, true, |line, rules| {
            parser.parse_line(line, rules)
        })?;
        match parser.elements {
            Some(_) => Err(ContentError::Malformed {
                format: "nftables",
                detail: "it ends inside a set".into(),
            }
            .into()),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ElementList {
    Added,
    Deleted,
}

#[derive(Default)]
struct Parser {
    /// The words of the current statement or element.
    words: Vec<String>,
    set_name: String,
    /// Whether the set's declared type is not an address.
    has_other_type: bool,
    /// Set between the braces of a list of elements.
    elements: Option<ElementList>,
}

impl Parser {
    /// Continues after an error, so that the braces stay balanced.
    fn parse_line(&mut self, line: &str, rules: &mut Rules) -> Result<(), LineError> {
        let (mut rest, mut result) = (line.trim_start(), Ok(()));
        while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
            let len = match first {
                '{' | '}' | ',' | ';' | '=' => 1,
                '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
                _ => rest
                    .find(|next: char| next.is_whitespace() || "{},;=#\"".contains(next))
                    .unwrap_or(rest.len()),
            };
            result = result.and(self.parse_token(&rest[..len], rules));
            rest = rest[len..].trim_start();
        }
        match self.elements {
            // An element's options can continue on the next line, but its address is complete.
            Some(list) => result.and(self.end_element(list, rules)),
            None if self.words.last().is_some_and(|word| word == "=") => result,
            None => result.and(self.end_statement(rules)),
        }
    }

    fn parse_token(&mut self, token: &str, rules: &mut Rules) -> Result<(), LineError> {
        match (token, self.elements) {
            (",", Some(list)) => self.end_element(list, rules),
            ("}", Some(list)) => {
                self.elements = None;
                self.end_element(list, rules)
            }
            ("{", None) => self.open_block(rules),
            (";" | "}", None) => self.end_statement(rules),
            _ => {
                if self.words.len() < MAX_WORDS {
                    self.words.push(token.into());
                }
                Ok(())
            }
        }
    }

    fn open_block(&mut self, rules: &mut Rules) -> Result<(), LineError> {
        let words = std::mem::take(&mut self.words);
        let (name, elements) = match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["elements", "="] => (None, Some(ElementList::Added)),
            ["define", name, "="] | ["add" | "create", "element", .., name] => {
                (Some(name), Some(ElementList::Added))
            }
            ["delete" | "destroy", "element", .., name] => (Some(name), Some(ElementList::Deleted)),
            ["set" | "map", .., name] | ["add" | "create", "set" | "map", .., name] => {
                (Some(name), None)
            }
            ["table" | "chain", ..] => (None, None),
            _ => return rules.ignore(),
        };
        if let Some(name) = name {
            (self.set_name, self.has_other_type) = (name.into(), false);
        }
        self.elements = elements;
        Ok(())
    }

    fn end_statement(&mut self, rules: &mut Rules) -> Result<(), LineError> {
        let words = std::mem::take(&mut self.words);
        if let [keyword, set_type, ..] = &words[..]
            && keyword == "type"
        {
            self.has_other_type = !set_type.starts_with("ipv");
        }
        // The verdict of a rule is not interpreted, so its addresses are not imported.
        if words.iter().any(|word| Kind::Cidr.parse(word).is_ok()) {
            rules.ignore()
        } else {
            Ok(())
        }
    }

    fn end_element(&mut self, list: ElementList, rules: &mut Rules) -> Result<(), LineError> {
        let words = std::mem::take(&mut self.words);
        let is_option = |word: &&str| {
            matches!(*word, "timeout" | "expires" | "comment" | "counter" | "limit" | "quota")
        };
        let mut key =
            Vec::from_iter(words.iter().map(String::as_str).take_while(|word| !is_option(word)));
        let verdict =
            words.iter().position(|word| word == ":").inspect(|&colon| key.truncate(colon));
        let verdict = verdict.map(|colon| words.get(colon + 1).map_or("", String::as_str));
        let entry = key.concat();
        match (list, verdict) {
            _ if key.is_empty() => Ok(()),
            // A concatenation such as `192.0.2.1 . 80` does not cover the whole address.
            _ if self.has_other_type || key.contains(&".") || !entry.contains(['.', ':']) => {
                rules.ignore()
            }
            _ if !rules.select_set(&self.set_name) => Ok(()),
            (ElementList::Deleted, _) | (_, Some("accept")) => rules.allow(Kind::Cidr, &entry),
            (_, None | Some("drop")) => rules.block(Kind::Cidr, &key.join(" ")),
            _ => rules.ignore(),
        }
    }
}
