//! Permute+Share (Mohassel and Sadeghian, Eurocrypt 2013) over a Waksman network.
//!
//! The parties hold XOR shares of some values, and only the *programmer* knows a permutation. They
//! obtain fresh shares of the permuted values. A switch with the setting c maps (a, b) to (a + p, b
//! + p) for p = c (a + b), and one OT shares the *helper's* contribution to p.

pub mod bits;
pub mod gather;
mod network;
pub mod rows;

pub use network::WaksmanNetwork;
