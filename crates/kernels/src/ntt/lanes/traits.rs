//! The operations on vectors of 64-bit words that each backend of the NTT implements.

/// The length of the longest factor in bits.
pub const WORD_BITS: u32 = 52;

pub trait Lanes: Copy {
    const WIDTH: usize;
    fn splat(word: u64) -> Self;
    /// Fills the lanes by repeating `words`, whose length divides the width.
    fn load(words: &[u64]) -> Self;
    fn store(self, words: &mut [u64]);
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    /// Subtracts `bound` where that leaves no negative number. Both are under 2^63.
    fn reduce_once(self, bound: Self) -> Self;
    /// Returns `self + a * b`, for factors under 2^26.
    fn add_product(self, a: Self, b: Self) -> Self;
    /// Returns the lanes of the two vectors, alternating.
    fn zip(self, other: Self) -> [Self; 2];
    /// Undoes [`Lanes::zip`].
    fn unzip(self, other: Self) -> [Self; 2];
}

/// Multiplication modulo a prime q < 2^50. The results are only partly reduced, so they may differ
/// between backends by multiples of q.
pub trait ModularLanes: Lanes {
    type Constants: Copy;
    /// `reciprocal` is 2^(bits + 51) / `prime`, rounded down.
    fn prepare_constants(prime: u64, reciprocal: u64) -> Self::Constants;
    /// Returns Shoup's product of `self` < 2^52 and a factor w < q, which is under 2q. `pair` holds w
    /// and 2^52 w / q, rounded down.
    fn mul_shoup(self, pair: [Self; 2], constants: Self::Constants) -> Self;
    /// Returns `self + a * b` for three residues, reduced by Barrett's method to under 4q.
    fn mul_add_barrett(self, a: Self, b: Self, constants: Self::Constants) -> Self;
}
