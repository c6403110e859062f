//! The `trie` protocol: a walk down the trie of the union, in which the members open the OR of
//! "I hold an item below this node" (after Brickell and Shmatikov, Asiacrypt 2005).
//!
//! Every opened value is a function of the union, and so is every message size and every decision.
//! All work that follows the size of a member's list happens while its [`index`] is built.

pub mod context;
pub mod index;
pub mod path;

mod bins;
mod body;
mod digests;
mod domains;
mod frontier;

mod prefixes;
mod singleton;
mod tags;
mod trie;
