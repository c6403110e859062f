//! LowMC's matrices and constants, from its designers' generator.
//!
//! The Grain LFSR, started at all ones and run as a self-shrinking generator, gives the linear
//! layers, then the round constants, then the key matrices. A singular matrix is drawn again.

use std::array::from_fn;

use crate::Block;

/// The number of S-boxes in a round.
pub const SBOX_COUNT: usize = 10;

/// Bit i of a product is the parity of row i AND the vector.
pub type Matrix = [Block; 128];

/// The public matrices and constants for a given number of rounds.
pub struct Instance {
    pub layers: Vec<Matrix>,
    pub inverse_layers: Vec<Matrix>,
    constants: Vec<Block>,
    key_matrices: Vec<Matrix>,
}

impl Instance {
    pub fn new(rounds: usize) -> Self {
        let mut grain = Grain::new();
        let (layers, inverse_layers) =
            (0..rounds).map(|_| grain.sample_invertible_matrix()).unzip();
        let constants = std::iter::once(0).chain((0..rounds).map(|_| grain.next_block())).collect();
        let key_matrices = (0..=rounds).map(|_| grain.sample_invertible_matrix().0).collect();
        Self { layers, inverse_layers, constants, key_matrices }
    }

    /// Returns the value that is added before the first round and after each round: the sum of a
    /// round key and a constant.
    pub fn expand_key(&self, key: Block) -> impl ExactSizeIterator<Item = Block> {
        let parity = move |row: &Block| Block::from((row & key).count_ones() % 2);
        self.key_matrices.iter().zip(&self.constants).map(move |(matrix, constant)| {
            constant ^ matrix.iter().rfold(0, |product, row| product << 1 | parity(row))
        })
    }
}

struct Grain {
    register: u128,
    /// Buffered output bits, least significant first, and their count.
    pending: (u32, u32),
}

impl Grain {
    fn new() -> Self {
        let mut grain = Self { register: (1 << 80) - 1, pending: (0, 0) };
        for _ in 0..160 / 16 {
            grain.clock_register();
        }
        grain
    }

    /// Returns the register's next 16 bits, none of which is fed back early enough to affect
    /// another.
    fn clock_register(&mut self) -> u32 {
        let bits = [0, 13, 23, 38, 51, 62].iter().fold(0, |sum, tap| sum ^ self.register >> tap);
        self.register = self.register >> 16 | (bits & 0xffff) << 64;
        bits as u32 & 0xffff
    }

    /// Returns 128 output bits. In each pair of register bits, the first decides whether the second
    /// is output.
    fn next_block(&mut self) -> Block {
        let (mut block, (mut bits, mut count)) = (0, self.pending);
        for _ in 0..128 / 16 {
            while count < 16 {
                let pairs = self.clock_register();
                for pair in (0..16).step_by(2).map(|shift| pairs >> shift) {
                    bits |= (pair >> 1 & pair & 1) << count;
                    count += pair & 1;
                }
            }
            block = block >> 16 | Block::from(bits) << 112;
            (bits, count) = (bits >> 16, count - 16);
        }
        self.pending = (bits, count);
        block
    }

    fn sample_invertible_matrix(&mut self) -> (Matrix, Matrix) {
        loop {
            let matrix = from_fn(|_| self.next_block());
            if let Some(inverse) = invert_matrix(matrix) {
                return (matrix, inverse);
            }
        }
    }
}

fn invert_matrix(matrix: Matrix) -> Option<Matrix> {
    let mut rows: [[Block; 2]; 128] = from_fn(|i| [matrix[i], 1 << i]);
    for column in 0..128 {
        let found = (column..128).find(|&row| rows[row][0] >> column & 1 == 1)?;
        rows.swap(column, found);
        let pivot = rows[column];
        for row in &mut rows {
            let mask = (row[0] >> column & 1).wrapping_neg();
            *row = [row[0] ^ pivot[0] & mask, row[1] ^ pivot[1] & mask];
        }
        rows[column] = pivot;
    }
    Some(rows.map(|[_, inverse]| inverse))
}
