//! The checks that keep correlations valid against a malicious peer. `docs/security.md` has the
//! argument for each.
//!
//! | Module | Verifier | What the peer could otherwise do |
//! |---|---|---|
//! | [`seeds`] | OT sender | Make the sender's seeds depend on delta |
//! | [`extension`] | OT sender | Use different choices in different groups, and so learn delta bytewise |
//! | [`noise`] | OT receiver | Make the receiver's outputs depend on its noise positions |

pub mod extension;
pub mod noise;
pub mod seeds;
