//! Building blocks for two or more parties, secure against a semi-honest coalition of all but one.
//!
//! Every member holds a [`Member`] and calls the same methods in the same order, with the same
//! public sizes. Member 0 is the *opener*: it reconstructs each result and sends it to the others.
//!
//! | Method | Opens | Bits on the wire, for m members and P = m(m - 1)/2 pairs |
//! |---|---|---|
//! | [`Member::open_or`] | the OR of the members' bits | 2P + (m - 1) per bit, and P OTs |
//! | [`Member::open_selection`] | one holder's copy of each row | P + (m - 1) per bit, and P OTs per row |
//! | [`Member::open_unanimous_rows`] | rows on which all holders agree | 2P + 2(m - 1) per bit, and 4P OTs per row |
//! | [`Member::open_sums`] | the sum of the members' bytes | 2(m - 1) per bit |
//! | [`Member::compare_digests`] | which members have equal digests | 256 OTs per pair |
//! | [`Member::find_common_digests`] | to the opener, which of its digests all members hold | one OPPRF per other member |

mod equality;
mod intersection;
mod member;
mod or;
mod packing;
mod rows;
mod selection;
mod sum;
#[cfg(test)]
mod tests;
mod unanimity;

pub use member::{Member, OPENER};
pub use packing::PackedBits;
pub use rows::Cell;
