//! The rows of the linear system, and the sums of cells that they select.

/// The number of dense cells in a cluster. The g rows that peeling leaves are linearly independent
/// in these columns, except with probability 2^(g - 64).
pub const DENSE_CELL_COUNT: usize = 64;

/// An element of the abelian group that an OKVS stores.
pub trait Value: bytemuck::Pod + Send + Sync {
    /// Returns the sum.
    fn add(self, other: Self) -> Self;

    /// Returns the difference, which equals the sum in characteristic 2.
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.add(other)
    }
}

impl<W: crate::Word> Value for W {
    #[inline]
    fn add(self, other: Self) -> Self {
        self ^ other
    }
}

/// The cells of its cluster that a key selects.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct OkvsRow {
    /// Three distinct sparse indices, of 21 bits each.
    pub(super) packed: u64,
    /// A bit for each dense cell.
    pub dense_bits: u64,
}

impl OkvsRow {
    /// Returns the indices of the three sparse cells.
    #[inline]
    pub fn sparse_indices(self) -> [usize; 3] {
        [0, 21, 42].map(|shift| (self.packed >> shift) as usize & ((1 << 21) - 1))
    }

    #[inline]
    pub(super) fn sum_sparse_cells<V: Value>(self, cells: &[V]) -> V {
        let [a, b, c] = self.sparse_indices();
        cells[a].add(cells[b]).add(cells[c])
    }
}

/// The sums of all subsets of each group of eight dense cells.
pub(crate) struct DenseSums<V: Value>(Box<[[V; 256]; DENSE_CELL_COUNT / 8]>);

impl<V: Value> DenseSums<V> {
    pub fn new(cells: &[V]) -> Self {
        let mut tables = Box::new([[V::zeroed(); 256]; DENSE_CELL_COUNT / 8]);
        for (sums, cells) in tables.iter_mut().zip(cells.chunks(8)) {
            for subset in 1..256usize {
                sums[subset] =
                    sums[subset & (subset - 1)].add(cells[subset.trailing_zeros() as usize]);
            }
        }
        Self(tables)
    }

    #[inline]
    pub fn sum_subset(&self, subset: u64) -> V {
        let terms =
            self.0.iter().zip(subset.to_le_bytes()).map(|(sums, byte)| sums[usize::from(byte)]);
        terms.fold(V::zeroed(), V::add)
    }
}

impl<V: Value> Drop for DenseSums<V> {
    fn drop(&mut self) {
        self.0.as_flattened_mut().fill(V::zeroed());
        zeroize::optimization_barrier(&*self.0);
    }
}
