//! The position of an item in the digest trie.
//!
//! An item splits into a *head* of 16 bytes and a *tail*. Its key is a permutation of the head,
//! masked by a digest of the tail and the length. The key and the tail therefore determine the
//! item, and the key bits that the walk opens need not travel again.

use veilset_blocks::Block;
use veilset_lists::Width;

/// The bytes of an item that its key encodes.
pub const HEAD_BYTES: usize = size_of::<Block>();

/// Any odd constant with well-mixed bits serves: no security claim depends on it.
const MULTIPLIER: Block = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
const MIX_ROUNDS: usize = 3;

/// The inverse of [`MULTIPLIER`] modulo 2^128. Each Newton step doubles the correct bits.
const INVERSE_MULTIPLIER: Block = {
    let mut inverse = MULTIPLIER;
    while MULTIPLIER.wrapping_mul(inverse) != 1 {
        inverse = inverse.wrapping_mul(Block::wrapping_sub(2, MULTIPLIER.wrapping_mul(inverse)));
    }
    inverse
};

/// The bits that lead to an item, from the highest bit of `key` to the lowest of `tail_digest`.
///
/// Anybody can construct two items with one key. Their tail digests then separate them.
#[derive(Clone, Copy, Default)]
pub struct Path {
    pub key: Block,
    /// Zero for a kind whose items are all 16 bytes long.
    pub tail_digest: [Block; 2],
}

impl Path {
    /// Compares without an early exit.
    #[inline]
    pub fn matches(&self, other: &Self) -> bool {
        let ([a, b], [c, d]) = (self.tail_digest, other.tail_digest);
        (self.key ^ other.key) | (a ^ c) | (b ^ d) == 0
    }

    /// The number of leading bits that two paths share.
    pub fn count_shared_bits(&self, other: &Self) -> u32 {
        let ([a, b], [c, d]) = (self.tail_digest, other.tail_digest);
        match [self.key ^ other.key, a ^ c, b ^ d] {
            [0, 0, last] => 2 * Block::BITS + last.leading_zeros(),
            [0, middle, _] => Block::BITS + middle.leading_zeros(),
            [first, ..] => first.leading_zeros(),
        }
    }
}

/// Converts between the items of one width and their paths.
#[derive(Clone, Copy)]
pub struct PathCodec {
    pub width: Width,
}

impl PathCodec {
    /// Whether an item is more than its head.
    #[inline]
    pub fn has_tails(self) -> bool {
        self.width != Width::Fixed(HEAD_BYTES)
    }

    /// The depth at which all distinct items have separated.
    pub fn get_max_depth(self) -> u32 {
        if self.has_tails() { 3 * Block::BITS } else { Block::BITS }
    }

    #[inline]
    pub fn encode_item(self, item: &[u8]) -> Path {
        let head = item
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|index| item.get(index).copied().unwrap_or(0)));
        let tail_digest = self.hash_tail(item.len(), get_tail(item));
        let mut key = Block::from_le_bytes(head) ^ tail_digest[0];
        for _ in 0..MIX_ROUNDS {
            key = (key ^ key >> 64).wrapping_mul(MULTIPLIER);
        }
        Path { key, tail_digest }
    }

    /// The head of the item with this `path`, padded with zeros.
    #[inline]
    pub fn decode_head(self, path: &Path) -> [u8; HEAD_BYTES] {
        let mut head = path.key;
        for _ in 0..MIX_ROUNDS {
            head = head.wrapping_mul(INVERSE_MULTIPLIER);
            head ^= head >> 64;
        }
        (head ^ path.tail_digest[0]).to_le_bytes()
    }

    #[inline]
    pub fn hash_tail(self, item_len: usize, tail: &[u8]) -> [Block; 2] {
        if !self.has_tails() {
            return [0; 2];
        }
        let mut key = *b"veilset v1 trie tail\0\0\0\0\0\0\0\0\0\0\0\0";
        key[24..].copy_from_slice(&(item_len as u64).to_le_bytes());
        bytemuck::cast(*blake3::keyed_hash(&key, tail).as_bytes())
    }
}

#[inline]
pub fn get_tail(item: &[u8]) -> &[u8] {
    &item[item.len().min(HEAD_BYTES)..]
}
