//! Keys of one or more columns.

use crate::error::EntryError;
use crate::items::{Items, Width};
use crate::kind::Kind;

/// No kind that is held as text allows this byte, and it sorts before all that they do allow.
const SEPARATOR: u8 = 0;

/// What an item is: `columns` fields of one kind.
///
/// One column is the kind's canonical form as it stands. Several are back to back at a fixed
/// width, each after a length byte for `hash`, and joined by zero bytes otherwise. Fields of
/// variable width may be empty, as long as one is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    /// The kind of every field.
    pub kind: Kind,
    /// The number of fields, at least 1.
    pub columns: usize,
}

impl From<Kind> for Schema {
    fn from(kind: Kind) -> Self {
        Self { kind, columns: 1 }
    }
}

impl Schema {
    /// The length of canonical items.
    pub const fn width(self) -> Width {
        match self.kind.width() {
            width if self.columns == 1 => width,
            Width::Fixed(width) => Width::Fixed(width * self.columns),
            Width::Variable { default_mean, max } => Width::Variable {
                default_mean: (default_mean + 1) * self.columns,
                max: (max + 1) * self.columns,
            },
        }
    }

    /// Adds the key made of `cells`, one a column, to `items`, which an error leaves as it was.
    pub fn parse_into<S: AsRef<str>>(
        self,
        cells: &[S],
        items: &mut Items,
    ) -> Result<(), EntryError> {
        if cells.len() != self.columns {
            return Err(EntryError::FieldCount { expected: self.columns, actual: cells.len() });
        }
        if let [cell] = cells {
            return self.kind.parse_into(cell.as_ref(), items);
        }

        let fixed = matches!(self.kind.width(), Width::Fixed(_));
        let mut field = Items::new(self.kind.width());
        let (mut key, mut is_empty) = (Vec::new(), true);
        for (column, cell) in cells.iter().enumerate() {
            field.truncate(0);
            match self.kind.parse_into(cell.as_ref(), &mut field) {
                Err(error) if error.is_empty_key() && !fixed => {}
                parsed => parsed?,
            }
            is_empty &= field.is_empty();
            if field.len() > 1 {
                return Err(EntryError::SeveralNetworks);
            }
            if self.kind == Kind::Hash {
                key.push(field.as_bytes().len() as u8);
            } else if !fixed && column > 0 {
                key.push(SEPARATOR);
            }
            key.extend_from_slice(field.as_bytes());
        }
        if is_empty {
            return Err(EntryError::Empty);
        }
        items.push(&key);
        Ok(())
    }

    /// The fields of an item. Those of a malformed item stop where it stops making sense.
    pub fn fields(self, item: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut rest = Some(item);
        (0..self.columns).map_while(move |column| {
            let field;
            (field, rest) = self.split_field(rest?, column + 1 == self.columns)?;
            Some(field)
        })
    }

    /// The first field of `bytes`, and what follows it. The last field must use up `bytes`.
    fn split_field(self, bytes: &[u8], last: bool) -> Option<(&[u8], Option<&[u8]>)> {
        let (field, rest) = match self.kind.width() {
            _ if self.columns == 1 => return Some((bytes, None)),
            Width::Fixed(width) => bytes.split_at_checked(width)?,
            _ if self.kind == Kind::Hash => {
                let (&len, rest) = bytes.split_first()?;
                rest.split_at_checked(len.into())?
            }
            _ if last => return Some((bytes, None)),
            _ => {
                let end = bytes.iter().position(|&byte| byte == SEPARATOR)?;
                (&bytes[..end], &bytes[end + 1..])
            }
        };
        (!last || rest.is_empty()).then_some((field, Some(rest)))
    }

    /// Whether some key parses to exactly these bytes.
    #[inline]
    pub fn is_canonical(self, item: &[u8]) -> bool {
        if self.columns == 1 {
            return self.kind.is_canonical(item);
        }
        let valid = |field: &&[u8]| field.is_empty() || self.kind.is_canonical(field);
        self.fields(item).filter(valid).count() == self.columns
            && self.fields(item).any(|field| !field.is_empty())
    }

    /// The fields of a canonical item as text. May panic on any other bytes.
    pub fn render_fields(self, item: &[u8]) -> impl Iterator<Item = String> {
        self.fields(item).map(move |field| self.kind.render(field))
    }

    /// A canonical item as text, with tabs between its fields. May panic on any other bytes.
    pub fn render(self, item: &[u8]) -> String {
        self.render_fields(item).reduce(|line, field| line + "\t" + &field).unwrap_or_default()
    }
}
