//! The server's computation on one column: its polynomials and their values at the encrypted
//! powers.

use std::ops::Range;

use rayon::prelude::*;

use super::parameters::{DEGREE, LANE_COUNT, Parameters, extract_digit};
use super::powers::Term;
use crate::bfv::{Bfv, Poly, ProductCiphertext, ProductFactor};
use crate::{Block, Buffer, Prg};

/// The working memory for a column, which is reused for successive columns.
pub struct Column<'a> {
    parameters: &'a Parameters,
    bfv: &'a Bfv,
    tree: Vec<Term>,
    /// For each group of [`LANE_COUNT`] cells, the coefficients of all their slots, highest degree
    /// first.
    coefficients: Buffer<u32>,
    /// The number of groups that are in use.
    group_count: usize,
    /// For each level of the tree, the parts of its partial sum.
    sums: Vec<Vec<Poly>>,
}

impl<'a> Column<'a> {
    pub fn new(parameters: &'a Parameters, bfv: &'a Bfv) -> Self {
        let cells = parameters
            .cell_count
            .next_multiple_of(LANE_COUNT)
            .min(Parameters::cells_per_batch(parameters.slots_per_value));
        let sum = |depth| vec![bfv.ring.zero(bfv.ring.limb_count()); depth + 1];
        Self {
            parameters,
            bfv,
            tree: parameters.basis.build_tree(parameters.column_height),
            coefficients: Buffer::zeroed(
                cells * parameters.slots_per_value * (parameters.column_height + 1),
            ),
            group_count: 0,
            sums: (0..=parameters.depth()).rev().map(sum).collect(),
        }
    }

    /// Computes the polynomials of `cells`. Random elements pad each cell to the public height, so
    /// the work is the same at any load.
    pub fn expand_polynomials(
        &mut self,
        cells: Range<usize>,
        fill_elements: impl Fn(usize, &mut [Block]) + Sync,
        rng: &mut Prg,
    ) {
        let (Parameters { column_height: height, slots_per_value, .. }, t) =
            (*self.parameters, self.bfv.plain_modulus());
        self.group_count = cells.len().div_ceil(LANE_COUNT);
        let groups = self.coefficients.par_chunks_mut(LANE_COUNT * slots_per_value * (height + 1));
        groups.zip(rng.fork_many(self.group_count)).enumerate().for_each(
            |(group, (rows, mut rng))| {
                let values = &mut *rng.random_values::<[Block; LANE_COUNT]>(height);
                let elements = &mut *Buffer::zeroed(height);
                for (lane, cell) in
                    cells.clone().skip(group * LANE_COUNT).take(LANE_COUNT).enumerate()
                {
                    for (element, values) in elements.iter_mut().zip(&*values) {
                        *element = values[lane];
                    }
                    fill_elements(cell, elements);
                    for (&element, values) in elements.iter().zip(&mut *values) {
                        values[lane] = element;
                    }
                }
                let (roots, polynomial) =
                    (&mut *Buffer::zeroed(height), &mut *Buffer::zeroed(height + 1));
                for digit in 0..slots_per_value {
                    for (roots, values) in roots.iter_mut().zip(&mut *values) {
                        *roots = values.each_mut().map(|value| extract_digit(value, t.value()));
                    }
                    t.expand_roots(roots, polynomial);
                    for (row, coefficients) in
                        rows.as_chunks_mut().0.chunks_mut(slots_per_value).zip(&*polynomial)
                    {
                        row[digit] = coefficients.map(|coefficient| coefficient as u32);
                    }
                }
            },
        );
    }

    /// Returns the encrypted value of each slot's polynomial, multiplied by a unit.
    pub fn evaluate(&mut self, powers: &[ProductFactor]) -> ProductCiphertext {
        let mut sums = std::mem::take(&mut self.sums);
        self.sum_term(0, powers, &mut sums, &mut Buffer::zeroed(DEGREE));
        self.sums = sums;
        ProductCiphertext::new(self.bfv, self.sums[0].clone())
    }

    /// Computes the subtree of `exponent` into `sums[0]`.
    fn sum_term(
        &self,
        exponent: usize,
        powers: &[ProductFactor],
        sums: &mut [Vec<Poly>],
        slots: &mut [u64],
    ) {
        let (term, bfv) = (&self.tree[exponent], self.bfv);
        let (sum, below) = sums.split_first_mut().expect("the tree is no deeper than its basis");
        self.encode_coefficients(exponent, slots);
        bfv.ring.lift_into(&mut sum[0], slots, self.parameters.plain_modulus);
        sum[1..=term.depth].iter_mut().flat_map(Poly::limbs_mut).for_each(|limb| limb.fill(0));
        for &(power, child) in &term.children {
            self.sum_term(child, powers, below, slots);
            powers[power].mul_add(bfv, sum, &below[0][..=self.tree[child].depth]);
        }
    }

    /// Encodes the message whose slots are the coefficients of one exponent.
    fn encode_coefficients(&self, exponent: usize, slots: &mut [u64]) {
        let (width, height) =
            (LANE_COUNT * self.parameters.slots_per_value, self.parameters.column_height);
        let rows =
            self.coefficients.chunks_exact(width).skip(height - exponent).step_by(height + 1);
        let (used, unused) = slots.split_at_mut(self.group_count * width);
        for (slots, row) in used.chunks_exact_mut(width).zip(rows) {
            slots.iter_mut().zip(row).for_each(|(slot, &coefficient)| *slot = coefficient.into());
        }
        unused.fill(0);
        self.bfv.slot_transform().inverse(slots);
    }
}
