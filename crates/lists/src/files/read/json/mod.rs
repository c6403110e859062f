//! What the JSON formats share.

mod cursor;
mod record;

pub use self::cursor::JsonCursor;
pub use self::record::{JsonColumns, Member, parse_members};
