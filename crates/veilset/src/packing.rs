//! How the bytes of an item are packed into the cells of an envelope.
//!
//! Each code has a fixed rate, so the size of a packed item depends on its length alone.

/// The bytes of a cell's pointer to the next chunk.
pub const POINTER_BYTES: usize = size_of::<u32>();

/// The most item bytes in a cell.
const MAX_CELL_LEN: usize = 32;

/// The dimensions of a [`Packing`]. A *len* counts an item's bytes before they are packed.
#[derive(Clone, Copy)]
pub struct CellSizes {
    /// A head has a pointer, the item's length in this many bytes, and the item's start.
    pub length_bytes: usize,
    pub head_len: usize,
    /// A chunk has a pointer and the next part of the item.
    pub chunk_len: usize,
    /// Each `group_len` bytes of an item are packed into `group_bytes`.
    group_len: usize,
    group_bytes: usize,
}

impl CellSizes {
    pub const fn get_head_bytes(self) -> usize {
        POINTER_BYTES + self.length_bytes + self.head_len / self.group_len * self.group_bytes
    }

    pub const fn get_chunk_bytes(self) -> usize {
        POINTER_BYTES + self.chunk_len / self.group_len * self.group_bytes
    }

    /// The chunks that an item of `length` bytes fills.
    #[inline]
    pub const fn count_chunks(self, length: usize) -> usize {
        length.saturating_sub(self.head_len).div_ceil(self.chunk_len)
    }
}

/// A code for the bytes that a kind's canonical items have. Any other byte is replaced by one that
/// fails the kind's validation.
pub trait Packing {
    const SIZES: CellSizes;

    fn pack_group(text: &[u8], packed: &mut [u8]);

    fn unpack_group(packed: &[u8], text: &mut [u8]);

    /// Fills `packed` with `text`, which may be shorter than the cell.
    #[inline(always)]
    fn pack_cell(text: &[u8], packed: &mut [u8]) {
        let CellSizes { group_len, group_bytes, .. } = Self::SIZES;
        let mut padded = [0; MAX_CELL_LEN];
        padded[..text.len()].copy_from_slice(text);
        let groups = padded.chunks_exact(group_len);
        for (text, packed) in groups.zip(packed.chunks_exact_mut(group_bytes)) {
            Self::pack_group(text, packed);
        }
    }

    /// Fills `text` with the first bytes that `packed` holds.
    #[inline(always)]
    fn unpack_cell(packed: &[u8], text: &mut [u8]) {
        let CellSizes { group_len, group_bytes, .. } = Self::SIZES;
        let mut padded = [0; MAX_CELL_LEN];
        let groups = padded.chunks_exact_mut(group_len);
        for (text, packed) in groups.zip(packed.chunks_exact(group_bytes)) {
            Self::unpack_group(packed, text);
        }
        text.copy_from_slice(&padded[..text.len()]);
    }
}

/// Any bytes, as they are.
pub struct RawPacking;

impl Packing for RawPacking {
    const SIZES: CellSizes =
        CellSizes { length_bytes: 4, head_len: 24, chunk_len: 28, group_len: 4, group_bytes: 4 };

    #[inline(always)]
    fn pack_group(text: &[u8], packed: &mut [u8]) {
        packed.copy_from_slice(text);
    }

    #[inline(always)]
    fn unpack_group(packed: &[u8], text: &mut [u8]) {
        text.copy_from_slice(packed);
    }
}

/// The characters of a domain name, as three digits of base 40 in two bytes.
pub struct DomainPacking;

const DOMAIN_RADIX: u16 = 40;

/// The character of each digit. A group that is not valid has digits beyond the radix.
const DOMAIN_CHARACTERS: [u8; 64] = {
    let (mut table, alphabet) = ([0; 64], b"\0-.0123456789_abcdefghijklmnopqrstuvwxyz");
    table.split_at_mut(DOMAIN_RADIX as usize).0.copy_from_slice(alphabet);
    table
};

const DOMAIN_DIGITS: [u8; 256] = {
    let (mut table, mut digit) = ([0; 256], 0);
    while digit < DOMAIN_RADIX as usize {
        table[DOMAIN_CHARACTERS[digit] as usize] = digit as u8;
        digit += 1;
    }
    table
};

impl Packing for DomainPacking {
    const SIZES: CellSizes =
        CellSizes { length_bytes: 2, head_len: 21, chunk_len: 24, group_len: 3, group_bytes: 2 };

    #[inline(always)]
    fn pack_group(text: &[u8], packed: &mut [u8]) {
        let digits = text.iter().map(|&byte| u16::from(DOMAIN_DIGITS[usize::from(byte)]));
        let group = digits.fold(0, |group, digit| group * DOMAIN_RADIX + digit);
        packed.copy_from_slice(&group.to_le_bytes());
    }

    #[inline(always)]
    fn unpack_group(packed: &[u8], text: &mut [u8]) {
        let group = u16::from_le_bytes([packed[0], packed[1]]);
        let leading = group / DOMAIN_RADIX;
        text[0] = DOMAIN_CHARACTERS[usize::from(leading / DOMAIN_RADIX)];
        text[1] = DOMAIN_CHARACTERS[usize::from(leading % DOMAIN_RADIX)];
        text[2] = DOMAIN_CHARACTERS[usize::from(group % DOMAIN_RADIX)];
    }
}

/// ASCII, with each eighth character in the high bits of the seven before it.
pub struct AsciiPacking;

const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);

impl Packing for AsciiPacking {
    const SIZES: CellSizes =
        CellSizes { length_bytes: 3, head_len: 24, chunk_len: 32, group_len: 8, group_bytes: 7 };

    #[inline(always)]
    fn pack_group(text: &[u8], packed: &mut [u8]) {
        let word: u64 = u64::from_le(bytemuck::pod_read_unaligned(text));
        // A byte beyond ASCII becomes DEL.
        let word = (word | (((word & HIGH_BITS) >> 7) * 0x7f)) & !HIGH_BITS;
        // The product has bit i of the factor at 7 + 8i, and no carry.
        let last_bits = ((word >> 56) * 0x0002_0408_1020_4080) & HIGH_BITS;
        packed.copy_from_slice(&(word | last_bits).to_le_bytes()[..7]);
    }

    #[inline(always)]
    fn unpack_group(packed: &[u8], text: &mut [u8]) {
        let [low, high] = [&packed[..4], &packed[3..]]
            .map(|half| u64::from(u32::from_le(bytemuck::pod_read_unaligned(half))));
        let word = low | high << 24;
        let last = (word & HIGH_BITS).wrapping_mul(0x0002_0408_1020_4081) & 0x7f << 56;
        text.copy_from_slice(&(word & !HIGH_BITS | last).to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use veilset_lists::Kind;

    use super::*;

    fn pack_and_unpack<P: Packing>(text: &[u8]) -> Vec<u8> {
        let mut packed = vec![0; P::SIZES.get_chunk_bytes() - POINTER_BYTES];
        let mut output = vec![0; text.len()];
        P::pack_cell(text, &mut packed);
        P::unpack_cell(&packed, &mut output);
        output
    }

    /// Puts every byte at every index of `item`.
    fn assert_items_survive_or_stay_invalid<P: Packing>(kind: Kind, item: &str) {
        assert_eq!(item.len(), P::SIZES.chunk_len);
        for index in 0..item.len() {
            for byte in 0..=u8::MAX {
                let mut item = item.as_bytes().to_vec();
                item[index] = byte;
                let output = pack_and_unpack::<P>(&item);
                assert!(output == item || !kind.is_canonical(&item) && !kind.is_canonical(&output));
            }
        }
    }

    #[test]
    fn packing_keeps_every_canonical_item_and_makes_no_other_canonical() {
        let (name, url) = ("a-long_name.of24.example", "https://a.example/path/of/32?b#c");
        assert!(
            Kind::Domain.is_canonical(name.as_bytes()) && Kind::Url.is_canonical(url.as_bytes())
        );
        assert_items_survive_or_stay_invalid::<DomainPacking>(Kind::Domain, name);
        assert_items_survive_or_stay_invalid::<AsciiPacking>(Kind::Url, url);
    }
}
