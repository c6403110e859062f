//! Small jobs, for the targets that simulate a faulty peer.

use veilset::{Job, Operation, Options, Protocol, Recipient};
use veilset_lists::{ItemSet, Kind};

/// The two jobs that four bytes of fuzz input select.
pub struct JobPair {
    /// The two parties' lists, which overlap.
    pub sets: [ItemSet; 2],
    operation: Operation,
    options: Options,
}

impl JobPair {
    /// Reads a protocol, an operation, a kind and a recipient.
    pub fn new([protocol, operation, kind, result]: [u8; 4]) -> Self {
        let protocols: Vec<_> = Protocol::all().map(Some).chain([None]).collect();
        let kind = select_choice(&[Kind::Md5, Kind::Domain, Kind::Cidr, Kind::Text], kind);
        Self {
            sets: [0..4, 2..5].map(|numbers| create_set(kind, numbers)),
            operation: select_choice(Operation::ALL, operation),
            options: Options {
                protocol: select_choice(&protocols, protocol),
                subdomains: kind == Kind::Domain && result >= 128,
                threads: 1.try_into().ok(),
                memory: Some(256 << 20),
                ..Options::new(select_choice(Recipient::ALL, result))
            },
        }
    }

    /// The two parties' jobs, if the settings are compatible.
    pub fn create_jobs(&self) -> Option<[Job<'_>; 2]> {
        let peer_options =
            Options { result: self.options.result.to_peer_value(), ..self.options.clone() };
        let second = match self.operation {
            Operation::Sum => {
                Job::with_values(self.operation, &self.sets[1], &[1, -2, 3], peer_options)
            }
            operation => Job::new(operation, &self.sets[1], peer_options),
        };
        Some([Job::new(self.operation, &self.sets[0], self.options.clone()).ok()?, second.ok()?])
    }
}

/// One item of `kind` for each of `numbers`.
pub(crate) fn create_set(kind: Kind, numbers: std::ops::Range<usize>) -> ItemSet {
    let format_entry = |number: usize| match kind {
        Kind::Md5 => format!("{number:032x}"),
        Kind::Ip if number.is_multiple_of(2) => format!("192.0.2.{number}"),
        Kind::Ip => format!("2001:db8::{number}"),
        Kind::Cidr => format!("10.{}.0.0/16", 2 * number),
        _ => format!("{number:060}.site{}.example", number % 3),
    };
    ItemSet::parse(kind, numbers.map(format_entry)).unwrap()
}

pub(crate) fn select_choice<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

/// XORs `mask` into `bytes`, starting at `offset` and wrapping around.
pub fn corrupt_bytes(bytes: &mut [u8], offset: usize, mask: &[u8]) {
    let indices = (0..bytes.len()).cycle().skip(offset % bytes.len().max(1));
    indices.zip(mask).for_each(|(index, mask)| bytes[index] ^= mask);
}
