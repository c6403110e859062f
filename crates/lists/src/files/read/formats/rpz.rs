//! DNS response policy zones, in the master file format of RFC 1035.
//!
//! The zone parsers on crates.io need the whole file in memory and its origin, which a policy
//! zone usually leaves to the resolver's configuration. Only owners and CNAME targets matter here.

use crate::files::builder::Builder;
use crate::files::content_error::ContentError;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::rules::{Precedence, Rules, read_rules, report_syntax_error};
use crate::kind::Kind;

/// The owner, a TTL, a class, the type and the first field of the data.
const MAX_WORDS: usize = 5;

pub struct Rpz;

impl FormatReader for Rpz {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let is_zone_line = |line: &str| {
            let words = Vec::from_iter(
                line.split_whitespace().take(MAX_WORDS).map(str::to_ascii_lowercase),
            );
            match Vec::from_iter(
                words
                    .iter()
                    .map(String::as_str)
                    .filter(|word| !is_ttl_or_class(word) || word.contains('.')),
            )[..]
            {
                ["$ttl" | "$origin", ..] | [_, "soa", _, ..] => true,
                [_, "cname", target, ..] => {
                    matches!(target, "." | "*.") || target.starts_with("rpz-")
                }
                _ => false,
            }
        };
        options.kind != Kind::Text && sample.iter_statements().any(is_zone_line)
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        let mut zone = Zone::default();
        read_rules(input, builder, Precedence::MostSpecific, false, |line, rules| {
            zone.parse_line(line, rules)
        })?;
        match zone.is_in_parentheses {
            true => Err(ContentError::Malformed {
                format: "rpz",
                detail: "it ends inside parentheses".into(),
            }
            .into()),
            false => Ok(()),
        }
    }
}

fn is_ttl_or_class(word: &str) -> bool {
    word == "in" || word.starts_with(|first: char| first.is_ascii_digit())
}

/// Names are in lower case. An absolute name ends with a dot.
#[derive(Default)]
struct Zone {
    origin: Option<String>,
    /// The name of the zone, which every owner ends with.
    apex: Option<String>,
    has_records: bool,
    owner: String,
    /// The last name that was blocked.
    last_blocked: String,
    /// The first words of the current record. The first is empty if it inherits the owner.
    words: Vec<String>,
    is_in_parentheses: bool,
}

impl Zone {
    fn parse_line(&mut self, line: &str, rules: &mut Rules) -> Result<(), LineError> {
        // Published zones also use `#`, which no name starts with.
        if !self.is_in_parentheses && line.starts_with('#') {
            return Ok(());
        }
        self.split_words(line);
        if self.is_in_parentheses {
            return Ok(());
        }
        let words = std::mem::take(&mut self.words);
        let syntax_error = || report_syntax_error(line, "a policy record such as name CNAME .");
        let (owner, fields) = match &words[..] {
            [] => return Ok(()),
            [owner] if owner.is_empty() => return Ok(()),
            [directive, ..] if directive == "$ttl" => return Ok(()),
            [directive, name] if directive == "$origin" => {
                self.origin = Some(self.resolve_name(name));
                if !self.has_records {
                    self.apex = self.origin.clone();
                }
                return Ok(());
            }
            [directive, ..] if directive.starts_with('$') => return Err(syntax_error()),
            [owner, fields @ ..] => (owner, fields),
        };
        // Indented zones repeat the owner; there the first word is neither a TTL, a class nor a type.
        let (owner, fields) = match fields {
            [name, fields @ ..] if owner.is_empty() && (name.contains('.') || name == "@") => {
                (name, fields)
            }
            _ => (owner, fields),
        };
        if !owner.is_empty() {
            self.owner = self.resolve_name(owner);
        }
        self.has_records = true;
        let mut fields = fields.iter().map(String::as_str).skip_while(|word| is_ttl_or_class(word));
        match (fields.next(), fields.next()) {
            (Some("soa"), _) => {
                self.apex = Some(self.owner.clone()).filter(|owner| owner.ends_with('.'));
                Ok(())
            }
            (Some("ns" | "rrsig" | "nsec" | "nsec3" | "dnskey" | "zonemd"), _) => Ok(()),
            (Some(record_type), Some(data))
                if record_type.bytes().all(|byte| byte.is_ascii_alphanumeric()) =>
            {
                let trigger = self.get_trigger().ok_or_else(|| {
                    report_syntax_error(
                        line,
                        "a record inside the zone: start the file with its $ORIGIN",
                    )
                })?;
                self.apply_policy(&trigger, (record_type == "cname").then_some(data), rules)
            }
            _ => Err(syntax_error()),
        }
    }

    fn split_words(&mut self, line: &str) {
        if !self.is_in_parentheses && line.starts_with([' ', '\t']) {
            self.words.push(String::new());
        }
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next().filter(|&first| first != ';') {
            let len = match first {
                '(' | ')' => 1,
                '"' => {
                    let mut is_escaped = false;
                    let is_end = |byte: u8| {
                        let was_escaped = std::mem::replace(&mut is_escaped, false);
                        is_escaped = !was_escaped && byte == b'\\';
                        !was_escaped && byte == b'"'
                    };
                    rest.bytes().skip(1).position(is_end).map_or(rest.len(), |end| end + 2)
                }
                _ => rest
                    .find(|next: char| next.is_whitespace() || "();".contains(next))
                    .unwrap_or(rest.len()),
            };
            match first {
                '(' | ')' => self.is_in_parentheses = first == '(',
                _ if self.words.len() <= MAX_WORDS => {
                    self.words.push(rest[..len].to_ascii_lowercase())
                }
                _ => {}
            }
            rest = rest[len..].trim_start();
        }
    }

    fn resolve_name(&self, name: &str) -> String {
        match self.origin.as_deref() {
            _ if name.ends_with('.') => name.into(),
            Some(origin) if name == "@" => origin.into(),
            Some(".") => format!("{name}."),
            // An origin this long is not a name, and would be copied for every record.
            Some(origin) if origin.len() <= crate::kind::MAX_DOMAIN_BYTES => {
                format!("{name}.{origin}")
            }
            Some(_) => "\\.".into(),
            None => name.into(),
        }
    }

    /// The current owner without the zone's name; `None` if it is outside the zone.
    fn get_trigger(&self) -> Option<String> {
        let trigger = match (self.apex.as_deref(), self.owner.strip_suffix('.')) {
            (_, None) => &self.owner,
            (Some(apex), _) if apex == self.owner => "@",
            (Some("."), Some(name)) => name,
            (Some(apex), _) => self.owner.strip_suffix(apex)?.strip_suffix('.')?,
            (None, Some(name)) if self.origin.is_none() && !name.contains("rpz") => name,
            (None, Some(_)) => return None,
        };
        Some(trigger.into())
    }

    fn apply_policy(
        &mut self,
        trigger: &str,
        cname: Option<&str>,
        rules: &mut Rules,
    ) -> Result<(), LineError> {
        // A CNAME to the name itself is the older spelling of `rpz-passthru.`.
        let is_exception = cname.is_some_and(|target| {
            target == "rpz-passthru." || target.strip_suffix('.') == Some(trigger)
        });
        let network = trigger.strip_suffix(".rpz-ip").map(decode_network);
        let (kind, entry) =
            network.as_ref().map_or((Kind::Domain, trigger), |network| (Kind::Cidr, network));
        let is_other_trigger = [".rpz-nsip", ".rpz-nsdname", ".rpz-client-ip"]
            .iter()
            .any(|suffix| trigger.ends_with(suffix));
        let is_whole_zone = !trigger.trim_start_matches("*.").contains('.');
        if is_other_trigger || is_whole_zone || cname == Some("rpz-tcp-only.") {
            rules.ignore()
        } else if is_exception {
            rules.allow(kind, entry)
        } else if !rules.options.subdomains && entry.strip_prefix("*.") == Some(&self.last_blocked)
        {
            rules.ignore()
        } else {
            entry.clone_into(&mut self.last_blocked);
            rules.block(kind, entry)
        }
    }
}

/// `24.0.2.0.192` is `192.0.2.0/24`, and `32.zz.db8.2001` is `2001:db8::/32`.
fn decode_network(labels: &str) -> String {
    let (prefix_len, address) = labels.split_once('.').unwrap_or((labels, ""));
    let groups = Vec::from_iter(address.rsplit('.'));
    if groups.len() == 4 && !groups.contains(&"zz") {
        return format!("{}/{prefix_len}", groups.join("."));
    }
    let address = groups.join(":");
    let address = match address.split_once("zz") {
        Some((before, after)) => {
            format!("{}::{}", before.trim_end_matches(':'), after.trim_start_matches(':'))
        }
        None => address,
    };
    format!("{address}/{prefix_len}")
}
