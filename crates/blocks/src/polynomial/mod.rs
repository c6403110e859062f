//! Oblivious evaluation under BFV of polynomials whose roots are the elements of a set (Chen, Laine
//! and Rindal, CCS 2017), with each result masked as in Tu et al.
//!
//! In each cell, the client has a random value and the server has a set. A value is split into
//! digits, one per slot, and a set is partitioned into columns. For each column and digit, the
//! server evaluates the polynomial whose roots are that digit of the column's elements, and adds a
//! random mask. The client therefore decrypts the mask exactly if its value is in the column, and
//! cannot tell whether it is.

mod column;
mod parameters;
mod powers;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use parameters::{DEGREE, Parameters};
use rayon::prelude::*;

use self::column::Column;
use self::parameters::{LANE_COUNT, extract_digit};
use crate::bfv::{Bfv, ProductCiphertext, ProductFactor, PublicKey, SecretKey, SwitchingKey};
use crate::{Block, Buffer, Party, Prg, Result};

/// The party with the values and the secret key.
pub struct Client {
    parameters: Parameters,
    bfv: Bfv,
    key: SecretKey,
}

impl Client {
    /// Generates a key and sends its public parts.
    pub fn new(party: &mut Party, parameters: Parameters) -> Result<Self> {
        let [bfv, short_bfv] = parameters.create_schemes();
        let key = bfv.generate_secret_key(&mut party.rng);
        PublicKey::send(party, &bfv, &key)?;
        if parameters.depth() > 1 {
            let mut square = key.poly().truncated(short_bfv.ring.limb_count());
            short_bfv.ring.mul(&mut square, key.poly());
            SwitchingKey::send(party, &short_bfv, &key, &square, parameters.digit_bits())?;
        }
        Ok(Self { parameters, bfv, key })
    }

    /// Returns a row for each value, with a random output for each column. An output equals the
    /// server's exactly if the value is in that column. The values must be pseudorandom, as OPRF
    /// outputs are.
    pub fn query(self, party: &mut Party, values: &[Block]) -> Result<Buffer<Block>> {
        let (parameters, bfv) = (&self.parameters, &self.bfv);
        assert_eq!(values.len(), parameters.cell_count);
        for cells in iter_batches(parameters) {
            self.send_powers(party, &values[cells])?;
        }
        let mut outputs = Buffer::zeroed(parameters.cell_count * parameters.column_count);
        for (batch, cells) in iter_batches(parameters).enumerate() {
            for column in 0..parameters.column_count {
                let mut slots =
                    bfv.decrypt(&self.key, &bfv.recv_reply(party, parameters.reply_bits())?);
                bfv.slot_transform().forward(&mut slots);
                write_outputs(parameters, &slots, cells.clone(), column, &mut outputs);
                party.channel.report_progress(
                    (batch * parameters.column_count + column) as u64,
                    parameters.reply_count() as u64,
                );
            }
        }
        Ok(outputs)
    }

    fn send_powers(&self, party: &mut Party, values: &[Block]) -> Result<()> {
        let (parameters, bfv, t) = (&self.parameters, &self.bfv, self.bfv.plain_modulus());
        let mut slots = Buffer::zeroed(DEGREE);
        for (cell, &(mut value)) in values.iter().enumerate() {
            for digit in 0..parameters.slots_per_value {
                slots[compute_slot_index(parameters, cell, digit)] =
                    extract_digit(&mut value, t.value());
            }
        }
        let (mut power, mut current_exponent) = (Buffer::from(&*slots), 1);
        parameters.basis.exponents.iter().try_for_each(|&exponent| {
            (current_exponent..exponent).for_each(|_| t.mul(&mut power, &slots));
            current_exponent = exponent;
            let mut message = Buffer::from(&*power);
            bfv.slot_transform().inverse(&mut message);
            let encrypted = ProductFactor::encrypt(bfv, &self.key, &message, &mut party.rng);
            bfv.send_seeded(party, &encrypted)
        })
    }
}

/// The party with the sets.
pub struct Server {
    parameters: Parameters,
    bfv: Bfv,
    short_bfv: Bfv,
    public_key: PublicKey,
    relinearization_key: Option<SwitchingKey>,
}

impl Server {
    /// Receives the keys that [`Client::new`] sends.
    pub fn new(party: &mut Party, parameters: Parameters) -> Result<Self> {
        let [bfv, short_bfv] = parameters.create_schemes();
        let public_key = PublicKey::recv(party, &bfv)?;
        let square = (parameters.depth() > 1)
            .then(|| SwitchingKey::recv(party, &short_bfv, parameters.digit_bits()));
        Ok(Self {
            parameters,
            relinearization_key: square.transpose()?,
            bfv,
            short_bfv,
            public_key,
        })
    }

    /// Answers [`Client::query`], and returns this party's outputs. `fill_elements(cell, column,
    /// elements)` receives [`Parameters::column_height`] random elements, and replaces some or all
    /// of them with elements of that cell's set.
    pub fn answer_query(
        self,
        party: &mut Party,
        fill_elements: impl Fn(usize, usize, &mut [Block]) + Sync,
    ) -> Result<Buffer<Block>> {
        let parameters = &self.parameters;
        let mut outputs = Buffer::zeroed(parameters.cell_count * parameters.column_count);
        let threads = rayon::current_num_threads().min(parameters.column_count);
        let mut workspaces: Vec<Column> =
            (0..threads).map(|_| Column::new(parameters, &self.bfv)).collect();
        for (batch, cells) in iter_batches(parameters).enumerate() {
            let powers = self.recv_powers(party)?;
            for first in (0..parameters.column_count).step_by(threads) {
                let tasks =
                    (first..parameters.column_count, &mut workspaces, party.rng.fork_many(threads));
                let replies = tasks.into_par_iter().map(|(column, workspace, mut rng)| {
                    workspace.expand_polynomials(
                        cells.clone(),
                        |cell, elements| fill_elements(cell, column, elements),
                        &mut rng,
                    );
                    let mut product = workspace.evaluate(&powers);
                    let mask = self.mask_and_flood(&mut product, &mut rng);
                    let reply = product.relinearize(
                        &self.bfv,
                        &self.short_bfv,
                        self.relinearization_key.as_ref(),
                    );
                    (column, mask, self.short_bfv.compress_reply(&reply, parameters.reply_bits()))
                });
                for (column, mask, reply) in replies.collect::<Vec<_>>() {
                    party.send(&reply)?;
                    write_outputs(parameters, &mask, cells.clone(), column, &mut outputs);
                }
                party.channel.report_progress(
                    (batch * parameters.column_count + first) as u64,
                    parameters.reply_count() as u64,
                );
            }
        }
        Ok(outputs)
    }

    fn recv_powers(&self, party: &mut Party) -> Result<Vec<ProductFactor>> {
        let bfv = &self.bfv;
        let power = |_| Ok(ProductFactor::new(bfv, bfv.recv_seeded(party, bfv.ring.limb_count())?));
        (0..self.parameters.power_count()).map(power).collect()
    }

    /// Masks every slot and floods the noise. Returns the slots' masks.
    fn mask_and_flood(&self, product: &mut ProductCiphertext, rng: &mut Prg) -> Buffer<u64> {
        let (mut random, t) = (rng.random_values::<Block>(DEGREE), self.parameters.plain_modulus);
        let mut mask = Buffer::collect(random.iter_mut().map(|random| extract_digit(random, t)));
        product.add_plain(&self.bfv, &mask);
        self.public_key.flood_noise(&self.bfv, product, self.parameters.flood_bits, rng);
        self.bfv.slot_transform().forward(&mut mask);
        mask
    }
}

/// Iterates over the range of cells in each ciphertext.
fn iter_batches(parameters: &Parameters) -> impl Iterator<Item = Range<usize>> {
    let (cells, len) =
        (parameters.cell_count, Parameters::cells_per_batch(parameters.slots_per_value));
    (0..cells).step_by(len).map(move |first| first..cells.min(first + len))
}

/// Returns the slot of a digit, for a cell index that is relative to its batch.
fn compute_slot_index(parameters: &Parameters, cell: usize, digit: usize) -> usize {
    (cell / LANE_COUNT * parameters.slots_per_value + digit) * LANE_COUNT + cell % LANE_COUNT
}

/// Writes one column of outputs. Each holds all of its cell's slots, as digits in base t.
fn write_outputs(
    parameters: &Parameters,
    slots: &[u64],
    cells: Range<usize>,
    column: usize,
    outputs: &mut [Block],
) {
    for (i, cell) in cells.enumerate() {
        let digits = (0..parameters.slots_per_value)
            .map(|digit| Block::from(slots[compute_slot_index(parameters, i, digit)]));
        outputs[cell * parameters.column_count + column] =
            digits.fold(0, |output, digit| output * Block::from(parameters.plain_modulus) + digit);
    }
}
