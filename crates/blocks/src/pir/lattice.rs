//! One retrieval from every bucket at once, in the slots of BFV ciphertexts.
//!
//! Two inner products select within a bucket. In the first, encrypted unit vectors select one
//! plaintext from each block. The result is switched down to the kept prime, and its two parts
//! become the plaintext factors of the second product, against encryptions of P u and P u s, where
//! P is the dropped prime, u a unit vector and s the secret. That multiplies the phase by P u, and
//! thus the message by u.

use bytemuck::Pod;
use rayon::prelude::*;

use super::code::{RowPermuter, Schedule};
use super::grid::{DEGREE, Grid, PIECE_BITS, PLAIN_MODULUS};
use crate::bfv::{Bfv, Ciphertext, RotationKey, SecretKey};
use crate::{Buffer, Cipher, Party, Result};

const LIMB_COUNT: usize = 2;

pub struct Lattice {
    pub grid: Grid,
    pub bfv: Bfv,
    hash: Cipher,
}

/// One group's query, at the server.
pub struct Query {
    /// Every rotation of every first selector, one for each plaintext of a block.
    first_selectors: Vec<Ciphertext>,
    second_selectors: Vec<[Ciphertext; 2]>,
}

/// The coordinates of a cell in the three dimensions.
struct Address {
    first_index: usize,
    first_lane: usize,
    second_index: usize,
    lane: usize,
    third_index: usize,
}

impl Lattice {
    pub fn new(grid: Grid, hash: Cipher) -> Self {
        Self { grid, bfv: Bfv::new(DEGREE, PLAIN_MODULUS, &grid.prime_bits), hash }
    }

    /// Returns the messages' coefficients, ordered by plaintext, then group, then chunk.
    pub fn prepare_table<T: Pod + Sync>(&self, cells: &[T], cell_bytes: usize) -> Buffer<u16> {
        let grid = &self.grid;
        let plaintext_len = grid.group_count * grid.slots_per_cell * DEGREE;
        let mut messages = Buffer::zeroed(grid.plaintext_count() * plaintext_len);
        let scratch = || {
            let bucket_cells = Buffer::<T>::zeroed(grid.group_count * DEGREE);
            (RowPermuter::new(&self.hash, grid), bucket_cells, Buffer::<u64>::zeroed(DEGREE))
        };
        let plaintexts = messages
            .par_chunks_mut(plaintext_len)
            .zip(cells.par_chunks(grid.lane_count * grid.cells_per_row()));
        plaintexts.enumerate().for_each_init(
            scratch,
            |(permuter, bucket_cells, slots), (plaintext, (messages, cells))| {
                let bucket_cells = &mut **bucket_cells;
                bucket_cells.fill(T::zeroed());
                for (lane, cells) in cells.chunks(grid.cells_per_row()).enumerate() {
                    for (cell, buckets) in
                        cells.iter().zip(permuter.sample_row(plaintext * grid.lane_count + lane))
                    {
                        for bucket in buckets.map(|bucket| bucket as usize) {
                            bucket_cells[bucket / DEGREE * DEGREE
                                + grid.slot_index(bucket % DEGREE, lane)] = *cell;
                        }
                    }
                }
                for (index, message) in messages.chunks_mut(DEGREE).enumerate() {
                    let (group, first_bit) =
                        (index / grid.slots_per_cell, index % grid.slots_per_cell * PIECE_BITS);
                    // These four bytes contain the chunk and lie within the cell.
                    let first = (first_bit / 8).min(size_of::<T>() - 4);
                    let mask = (1 << PIECE_BITS.min(8 * cell_bytes - first_bit)) - 1;
                    for (slot, cell) in slots.iter_mut().zip(&bucket_cells[group * DEGREE..]) {
                        let word: u32 = bytemuck::pod_read_unaligned(
                            &bytemuck::bytes_of(cell)[first..first + 4],
                        );
                        *slot = u64::from(u32::from_le(word) >> (first_bit - 8 * first) & mask);
                    }
                    self.bfv.encode(slots);
                    message
                        .iter_mut()
                        .zip(slots.iter())
                        .for_each(|(short, &long)| *short = long as u16);
                }
            },
        );
        messages
    }

    fn compute_address(&self, index: usize) -> Address {
        let grid = &self.grid;
        let row = index / grid.cells_per_row();
        let (plaintext, lane) = (row / grid.lane_count, row % grid.lane_count);
        let (block, offset) =
            (plaintext / grid.plaintexts_per_block(), plaintext % grid.plaintexts_per_block());
        Address {
            first_index: offset / grid.lane_count,
            // This plaintext is multiplied by the selector after `offset` rotations, which move its
            // 1 to `lane`.
            first_lane: lane + offset,
            second_index: block % grid.second_dimension,
            lane,
            third_index: block / grid.second_dimension,
        }
    }

    /// Iterates over a group's assigned buckets, with the position and the address of each index.
    fn iter_requests(
        &self,
        schedule: &Schedule,
        group: usize,
    ) -> impl Iterator<Item = (usize, usize, Address)> {
        let served = schedule
            .bucket_assignments
            .chunks(self.grid.buckets_per_group())
            .nth(group)
            .unwrap_or_default();
        served.iter().enumerate().filter_map(|(bucket, &index)| {
            Some((
                bucket,
                index as usize,
                self.compute_address(*schedule.distinct_indices.get(index as usize)?),
            ))
        })
    }

    pub fn send_query(
        &self,
        party: &mut Party,
        key: &SecretKey,
        indices: &[usize],
    ) -> Result<Schedule> {
        let (grid, bfv, ring) = (&self.grid, &self.bfv, &self.bfv.ring);
        let schedule = Schedule::new(&self.hash, grid, indices)?;
        let dropped = ring.transforms()[1].modulus().value();
        for group in 0..grid.group_count {
            let mut units =
                Buffer::<u64>::zeroed((grid.first_dimension + grid.second_dimension) * DEGREE);
            for (bucket, _, address) in self.iter_requests(&schedule, group) {
                units[address.first_index * DEGREE + grid.slot_index(bucket, address.first_lane)] =
                    1;
                units[(grid.first_dimension + address.second_index) * DEGREE
                    + grid.slot_index(bucket, address.lane)] = 1;
            }
            for (index, unit) in units.chunks_mut(DEGREE).enumerate() {
                bfv.encode(unit);
                let phases = if index < grid.first_dimension {
                    vec![bfv.scale_message(unit, LIMB_COUNT)]
                } else {
                    let mut for_body = bfv.lift_plaintext(unit, LIMB_COUNT);
                    ring.scale(&mut for_body, |_| dropped);
                    let mut for_mask = for_body.clone();
                    ring.mul(&mut for_mask, key.poly());
                    vec![for_body, for_mask]
                };
                for phase in phases {
                    let seeded = bfv.encrypt_phase(key, phase, &mut party.rng);
                    bfv.send_seeded(party, &seeded)?;
                }
            }
        }
        Ok(schedule)
    }

    /// Receives one group's query.
    pub fn recv_query(&self, party: &mut Party, rotation: Option<&RotationKey>) -> Result<Query> {
        let mut recv = || self.bfv.recv_seeded(party, LIMB_COUNT);
        let first_selectors: Vec<_> =
            (0..self.grid.first_dimension).map(|_| recv()).collect::<Result<_>>()?;
        let selectors = (0..self.grid.second_dimension)
            .map(|_| Ok([recv()?, recv()?]))
            .collect::<Result<_>>()?;
        let first_selectors = first_selectors.into_par_iter().flat_map_iter(|first_selector| {
            let rotate =
                |first_selector: &_| Some(rotation?.rotate_slots(&self.bfv, first_selector));
            std::iter::successors(Some(first_selector), rotate).take(self.grid.lane_count)
        });
        Ok(Query { first_selectors: first_selectors.collect(), second_selectors: selectors })
    }

    /// Computes one chunk of one returned cell. It is in the selected lane of each bucket, and the
    /// other lanes are zero.
    fn select_chunk(
        &self,
        messages: &[u16],
        query: &Query,
        group: usize,
        position: usize,
    ) -> Ciphertext {
        let (grid, bfv, ring) = (&self.grid, &self.bfv, &self.bfv.ring);
        let (third_index, chunk) = (position / grid.slots_per_cell, position % grid.slots_per_cell);
        let (mut selected, mut factor) = (bfv.zero_ciphertext(LIMB_COUNT), ring.zero(LIMB_COUNT));
        let mut message = Buffer::<u64>::zeroed(DEGREE);
        for (block, selector) in
            (third_index * grid.second_dimension..).zip(&query.second_selectors)
        {
            let mut first_product = bfv.zero_ciphertext(LIMB_COUNT);
            for (plaintext, first_selector) in (block * grid.plaintexts_per_block()
                ..grid.plaintext_count())
                .zip(&query.first_selectors)
            {
                let short = &messages[((plaintext * grid.group_count + group)
                    * grid.slots_per_cell
                    + chunk)
                    * DEGREE..];
                message.iter_mut().zip(short).for_each(|(long, &short)| *long = short.into());
                ring.lift_into(&mut factor, &message, PLAIN_MODULUS);
                bfv.mul_plain_add(&mut first_product, first_selector, &factor);
            }
            for (part, selector) in [first_product.body, first_product.mask].iter().zip(selector) {
                ring.lift_into(
                    &mut factor,
                    &ring.to_coefficients(&ring.drop_limb(part), 0),
                    bfv.first_prime(),
                );
                bfv.mul_plain_add(&mut selected, selector, &factor);
            }
        }
        selected
    }

    /// Computes a group's replies. Each one packs `lane_count` chunks, of which chunk i is rotated
    /// i times.
    pub fn compute_replies(
        &self,
        messages: &[u16],
        query: &Query,
        rotation: Option<&RotationKey>,
        group: usize,
    ) -> Vec<Ciphertext> {
        let positions = (0..self.grid.third_dimension * self.grid.slots_per_cell).into_par_iter();
        let selected: Vec<_> =
            positions.map(|position| self.select_chunk(messages, query, group, position)).collect();
        let merge = |later: Ciphertext, mut chunk: Ciphertext| {
            self.bfv.add(
                &mut chunk,
                &rotation
                    .expect("a grid with several lanes has a rotation key")
                    .rotate_slots(&self.bfv, &later),
            );
            chunk
        };
        let replies = selected.into_par_iter().chunks(self.grid.lane_count);
        replies.filter_map(|chunks| chunks.into_iter().rev().reduce(merge)).collect()
    }

    /// Receives the cell of each of the schedule's distinct indices.
    pub fn recv_cells<T: Pod>(
        &self,
        party: &mut Party,
        key: &SecretKey,
        schedule: &Schedule,
        cell_bytes: usize,
    ) -> Result<Buffer<T>> {
        let (grid, mut cells) = (&self.grid, Buffer::<T>::zeroed(schedule.distinct_indices.len()));
        for group in 0..grid.group_count {
            let mut replies = Vec::new();
            for _ in 0..grid.reply_count() {
                let mut slots =
                    self.bfv.decrypt(key, &self.bfv.recv_reply(party, grid.reply_bits())?);
                self.bfv.decode(&mut slots);
                replies.push(slots);
            }
            for (bucket, index, address) in self.iter_requests(schedule, group) {
                let bytes = &mut bytemuck::bytes_of_mut(&mut cells[index])[..cell_bytes];
                for (chunk, position) in (address.third_index * grid.slots_per_cell..)
                    .take(grid.slots_per_cell)
                    .enumerate()
                {
                    let slot = grid.slot_index(
                        bucket,
                        address.lane + grid.lane_count - position % grid.lane_count,
                    );
                    let (value, first_bit) =
                        (replies[position / grid.lane_count][slot], chunk * PIECE_BITS);
                    crate::bits::xor_bytes(
                        &mut bytes[first_bit / 8..],
                        &(value << (first_bit % 8)).to_le_bytes(),
                    );
                }
            }
        }
        Ok(cells)
    }
}
