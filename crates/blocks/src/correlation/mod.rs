//! The state of the correlation generators that a `Party` carries. The `ot` module starts them and
//! exports their public types.

pub mod check;
pub mod root;
pub mod silent;
pub mod sink;
pub mod softspoken;
pub mod state;
pub mod tree;
