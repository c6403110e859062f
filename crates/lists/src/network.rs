//! IPv4 and IPv6 networks in one 128-bit space.

/// A network: an address and a prefix length out of 128, with IPv4 mapped into `::ffff:0:0/96`.
///
/// The two families are apart: an IPv6 network such as `::/0` covers no IPv4 address, though the
/// mapped block lies within its bits. Networks order as their canonical bytes do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Network {
    address: u128,
    prefix_len: u8,
}

const fn ipv4_block(octets: [u8; 4], prefix_len: u8) -> Network {
    let address = Network::ALL_IPV4.address | u32::from_be_bytes(octets) as u128;
    Network { address, prefix_len: Network::IPV4_OFFSET + prefix_len }
}

const fn ipv6_block(first: u128, second: u128, prefix_len: u8) -> Network {
    Network { address: first << 112 | second << 96, prefix_len }
}

/// Private, loopback, link-local, shared, benchmarking, documentation, multicast and unassigned
/// space. For IPv6 that is all outside `2000::/3`, and the documentation blocks within it.
const RESERVED: [Network; 19] = [
    ipv4_block([0, 0, 0, 0], 8),
    ipv4_block([10, 0, 0, 0], 8),
    ipv4_block([100, 64, 0, 0], 10),
    ipv4_block([127, 0, 0, 0], 8),
    ipv4_block([169, 254, 0, 0], 16),
    ipv4_block([172, 16, 0, 0], 12),
    ipv4_block([192, 0, 0, 0], 24),
    ipv4_block([192, 0, 2, 0], 24),
    ipv4_block([192, 168, 0, 0], 16),
    ipv4_block([198, 18, 0, 0], 15),
    ipv4_block([198, 51, 100, 0], 24),
    ipv4_block([203, 0, 113, 0], 24),
    ipv4_block([224, 0, 0, 0], 4),
    ipv4_block([240, 0, 0, 0], 4),
    ipv6_block(0, 0, 3),
    ipv6_block(0x2001, 0xdb8, 32),
    ipv6_block(0x3fff, 0, 20),
    ipv6_block(0x4000, 0, 2),
    ipv6_block(0x8000, 0, 1),
];

const RESERVED_IPV4_COUNT: usize = 14;

/// The first and the last address of each reserved block.
const RESERVED_BOUNDS: [(u128, u128); RESERVED.len()] = {
    let (mut bounds, mut index) = ([(0, 0); RESERVED.len()], 0);
    while index < RESERVED.len() {
        assert!(RESERVED[index].is_ipv4() == (index < RESERVED_IPV4_COUNT));
        bounds[index] = (RESERVED[index].address, RESERVED[index].last_address());
        index += 1;
    }
    bounds
};

/// The bits after a prefix of this length.
const fn host_mask(prefix_len: u8) -> u128 {
    u128::MAX.unbounded_shr(prefix_len as u32)
}

impl Network {
    /// The length of the canonical form.
    pub const BYTES: usize = 17;
    /// What an IPv4 prefix length gains when it is counted out of 128.
    pub const IPV4_OFFSET: u8 = 96;
    /// `0.0.0.0/0`.
    pub const ALL_IPV4: Self = Self { address: 0xffff << 32, prefix_len: Self::IPV4_OFFSET };

    /// The network of this length, out of 128, around `address`. Panics above 128.
    pub const fn new(address: u128, prefix_len: u8) -> Self {
        assert!(prefix_len <= 128, "a prefix has at most 128 bits");
        Self { address: address & !host_mask(prefix_len), prefix_len }
    }

    /// The network of one address.
    pub const fn host(address: u128) -> Self {
        Self { address, prefix_len: 128 }
    }

    /// Reads the canonical form; `None` if these bytes are not one.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (address, &[prefix_len]) = bytes.split_first_chunk()? else { return None };
        let address = u128::from_be_bytes(*address);
        (prefix_len <= 128 && address & host_mask(prefix_len) == 0)
            .then_some(Self { address, prefix_len })
    }

    /// The canonical form.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [self.prefix_len; Self::BYTES];
        bytes[..16].copy_from_slice(&self.address.to_be_bytes());
        bytes
    }

    /// The first address.
    pub const fn first_address(self) -> u128 {
        self.address
    }

    /// The last address.
    pub const fn last_address(self) -> u128 {
        self.address | host_mask(self.prefix_len)
    }

    /// The prefix length out of 128: 120 for an IPv4 /24.
    pub const fn prefix_len(self) -> u8 {
        self.prefix_len
    }

    /// The prefix length as people write it: 24 for an IPv4 /24.
    pub const fn family_prefix_len(self) -> u8 {
        self.prefix_len - if self.is_ipv4() { Self::IPV4_OFFSET } else { 0 }
    }

    /// Whether the prefix length within the address family is below `limit`.
    pub const fn is_wider_than(self, limit: u8) -> bool {
        self.family_prefix_len() < limit
    }

    /// Whether this is an IPv4 network.
    pub const fn is_ipv4(self) -> bool {
        // A shorter prefix than 96 would have cleared the last of the 16 ones.
        self.address >> 32 == 0xffff
    }

    /// Whether any of it is private, loopback, multicast or otherwise not for the public Internet.
    #[inline]
    pub fn is_reserved(self) -> bool {
        let (ipv4_bounds, ipv6_bounds) = RESERVED_BOUNDS.split_at(RESERVED_IPV4_COUNT);
        let (first, last) = (self.address, self.last_address());
        match self.is_ipv4() {
            true => ipv4_bounds.iter().fold(false, |found, &(start, end)| {
                found | (start as u32 <= last as u32) & (first as u32 <= end as u32)
            }),
            false => ipv6_bounds.iter().any(|&(start, end)| start <= last && first <= end),
        }
    }

    /// How many of an IPv4 network's addresses are for the public Internet; 0 for IPv6.
    pub fn count_public_ipv4_addresses(self) -> u64 {
        let count_addresses = |network: Self| host_mask(network.prefix_len) as u64 + 1;
        if !self.is_ipv4() || RESERVED.iter().any(|block| block.contains(self)) {
            return 0;
        }
        let reserved = RESERVED.into_iter().filter(|&block| self.contains(block));
        count_addresses(self) - reserved.map(count_addresses).sum::<u64>()
    }

    /// Whether `other` is of the same family and lies wholly within this network.
    pub const fn contains(self, other: Self) -> bool {
        self.is_ipv4() == other.is_ipv4()
            && self.address <= other.address
            && other.last_address() <= self.last_address()
    }

    /// The network of this length, out of 128, that contains this one, if its family has one.
    pub fn supernet(self, prefix_len: u8) -> Option<Self> {
        let wider = (prefix_len <= self.prefix_len).then(|| Self::new(self.address, prefix_len));
        wider.filter(|wider| wider.contains(self))
    }

    /// The networks of this length, out of 128, that this one contains, in order and lazily.
    pub fn subnets(self, prefix_len: u8) -> impl Iterator<Item = Self> {
        let exist = (self.prefix_len..=128).contains(&prefix_len);
        let first = exist.then_some(Self { prefix_len, ..self });
        std::iter::successors(first, move |subnet| {
            (subnet.last_address() < self.last_address())
                .then(|| Self { address: subnet.last_address() + 1, prefix_len })
        })
        .filter(move |&subnet| self.contains(subnet))
    }

    /// The fewest networks that make up the addresses from `first` to `last`, in `first`'s family.
    pub(crate) fn from_range(first: u128, last: u128) -> impl Iterator<Item = Self> {
        let widest_from = move |start: u128| {
            let fitting = (last - start).checked_add(1).map_or(128, u128::ilog2);
            Self::new(start, (128 - start.trailing_zeros().min(fitting)) as u8)
        };
        std::iter::successors(Some(widest_from(first)), move |network| {
            (network.last_address() < last).then(|| widest_from(network.last_address() + 1))
        })
        .filter(move |network| network.is_ipv4() == Self::host(first).is_ipv4())
    }
}
