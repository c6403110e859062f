//! Statistical tests of whether a field beside an address gives the extent of a network.
//!
//! `192.0.2.0 24` is a network, and `192.0.2.7 24` is an address with a count. One line cannot
//! tell them apart, but the addresses of a list of networks are aligned to their sizes.

use crate::network::Network;

/// Alignment to this many bits in total is unlikely to be chance.
const MIN_ALIGNED_BITS: u32 = 8;

/// Votes on the hypothesis that a field is the extent of the network at the address beside it.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    supporting_count: u64,
    contradicting_count: u64,
    aligned_bits: u32,
}

impl Evidence {
    /// Observes `number` as a prefix length within the family of `address`.
    pub fn observe_prefix_len(&mut self, address: u128, number: u64) {
        let (min, max) = if Network::host(address).is_ipv4() { (8, 32) } else { (16, 128) };
        match number {
            // Every address is aligned to a /32, and every other one to a /31.
            _ if (max - 1..=max).contains(&number) => {}
            _ if (min..max).contains(&number) => {
                self.observe_alignment(address, (max - number) as u32)
            }
            _ => self.contradict(),
        }
    }

    /// Observes `count` as the number of addresses from `address` on.
    pub fn observe_count(&mut self, address: u128, count: u64) {
        match count.trailing_zeros() {
            0 if count == 1 => {}
            bits @ 2..64 => self.observe_alignment(address, bits),
            _ => self.contradict(),
        }
    }

    /// Observes `first` and `last` as the ends of a range.
    pub fn observe_range(&mut self, first: u128, last: u128) {
        let bits = first.trailing_zeros().min(last.trailing_ones());
        match first.cmp(&last) {
            std::cmp::Ordering::Equal => {}
            std::cmp::Ordering::Less if bits >= 2 => self.support(2 * bits),
            _ => self.contradict(),
        }
    }

    fn observe_alignment(&mut self, address: u128, bits: u32) {
        if address.trailing_zeros() >= bits { self.support(bits) } else { self.contradict() }
    }

    fn support(&mut self, bits: u32) {
        self.supporting_count += 1;
        self.aligned_bits = self.aligned_bits.saturating_add(bits);
    }

    #[inline]
    pub fn contradict(&mut self) {
        self.contradicting_count += 1;
    }

    pub fn is_contradicted(self) -> bool {
        self.contradicting_count > 0 && self.contradicting_count >= self.supporting_count
    }

    pub fn is_supported(self) -> bool {
        !self.is_contradicted() && self.aligned_bits >= MIN_ALIGNED_BITS
    }
}
