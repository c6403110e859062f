//! The operations that each backend implements.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use crate::{Block, Quad};

/// The round keys of four vectors of AES-128 keys, indexed by round and then by vector.
pub(crate) type KeySchedule<V> = [[V; 4]; 11];

/// One AES-128 key, expanded both for the AES instructions and for the `aes` crate.
pub(crate) struct ExpandedKey {
    pub round_keys: [Block; 11],
    pub portable: aes::Aes128Enc,
}

/// Four 128-bit lanes.
pub(crate) trait Lanes: Pod {
    fn load(quad: &Quad) -> Self;
    fn gather(blocks: [&Block; 4]) -> Self;
    fn splat(block: Block) -> Self;
    fn store(self) -> Quad;
    fn xor(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    /// Adds the 64-bit halves of the lanes, with wrapping.
    fn add_words(self, other: Self) -> Self;
    /// Applies the linear orthomorphism (high, low) -> (high ^ low, high) to each lane.
    fn apply_sigma(self) -> Self;
    /// Multiplies each nibble, as an element of GF(16), by the public element `factor & 15`.
    fn scale_nibbles(self, factor: u8) -> Self;

    /// Returns the carry-less products of each lane's low and high half with the low half of the
    /// same lane of `other`.
    fn mul_carryless(self, other: Self) -> [Self; 2];
    /// Concatenates the low half of each lane with the low half of the same lane of `other`.
    fn unpack_low_halves(self, other: Self) -> Self;

    /// Hints that `address` will be read soon.
    #[inline(always)]
    fn prefetch<T>(address: *const T) {
        // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        }
        // SAFETY: every 64-bit ARM processor has the instruction, and it cannot fault.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!(
                "prfm pldl1keep, [{}]",
                in(reg) address,
                options(nostack, readonly, preserves_flags)
            );
        }
        let _ = address;
    }
}

/// AES-128 on each lane.
pub(crate) trait Aes: Lanes {
    /// The number of vectors that fill the AES pipeline and still fit in registers: 2, 4 or 8.
    const BATCH_LEN: usize;

    /// Encrypts every lane in place under one key.
    fn encrypt(key: &ExpandedKey, vectors: &mut [Self]);
    /// Expands 16 keys, one per lane, into `storage`, since a schedule is too large to move cheaply.
    /// The portable backend computes only round 0.
    fn expand_keys(
        keys: [Self; 4],
        storage: &mut MaybeUninit<KeySchedule<Self>>,
    ) -> &KeySchedule<Self>;
    /// Encrypts every lane of `vectors[i]` in place, under the same lane of the key vector
    /// `get_key_index(i)`.
    fn encrypt_lanes(
        schedule: &KeySchedule<Self>,
        get_key_index: impl Fn(usize) -> usize,
        vectors: &mut [Self],
    );
}

/// All operations of a backend.
pub(crate) trait Vector: Aes {}

impl<V: Aes> Vector for V {}
