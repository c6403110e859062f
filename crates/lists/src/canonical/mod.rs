//! Each kind's canonical form. The parsers take entries that are already trimmed.

pub(crate) mod address;
pub(crate) mod digest;
pub(crate) mod domain;
pub(crate) mod email;
pub(crate) mod phone;
pub(crate) mod spelling;
pub(crate) mod text;
pub(crate) mod url;
