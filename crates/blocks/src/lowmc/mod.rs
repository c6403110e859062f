//! The block cipher LowMC (Albrecht et al., Eurocrypt 2015), and its decryption under GMW.
//!
//! The block and the key have 128 bits, and a round has 10 S-boxes. An S-box needs the product of
//! each pair of its three bits. The OT receiver uses each of its shares as the choice of one OT,
//! which carries both products that contain the share. That takes three OTs and nine bits, whereas
//! three AND gates take six OTs and twelve bits.

mod instance;
mod sliced;

use std::array::from_fn;
use std::sync::LazyLock;

use rayon::prelude::*;

use crate::ot::{BitOt, OtRole};
use crate::{Block, Buffer, Party, Prg, Result};
use instance::{Instance, SBOX_COUNT};
use sliced::{Tile, WORDS_PER_WIRE};

/// The number of rounds. The 20 rounds of Picnic's instance assume one known block per key. Here
/// the peer may see millions of blocks, and attacks have improved since.
pub const ROUND_COUNT: usize = 32;

/// The product of tiles and rounds whose OTs are generated together (16 MiB), unless one round
/// needs more.
const TILE_ROUNDS_PER_BATCH: usize = 1 << 11;

static INSTANCE: LazyLock<Instance> = LazyLock::new(|| Instance::new(ROUND_COUNT));

/// For each bit of an S-box, the indices of the two other bits.
const OTHER_BITS: [[usize; 2]; 3] = [[1, 2], [0, 2], [0, 1]];

/// Returns, for each bit of an S-box, the product of the two other bits.
#[inline(always)]
fn multiply_pairs(bits: [u64; 3]) -> [u64; 3] {
    OTHER_BITS.map(|[j, k]| bits[j] & bits[k])
}

#[inline(always)]
fn apply_sbox([c, b, a]: [u64; 3], [ab, ac, bc]: [u64; 3]) -> [u64; 3] {
    [a ^ b ^ c ^ ab, a ^ b ^ ac, a ^ bc]
}

#[inline(always)]
fn apply_inverse_sbox([c, b, a]: [u64; 3], [ab, ac, bc]: [u64; 3]) -> [u64; 3] {
    [a ^ b ^ c ^ ab, b ^ ac, a ^ b ^ bc]
}

/// An expanded key: the sum of each round key and round constant.
pub struct Key(Buffer<Block>);

impl Key {
    /// Generates a key.
    pub fn new(rng: &mut Prg) -> Self {
        Self(Buffer::collect(INSTANCE.expand_key(rng.random_value())))
    }

    /// Encrypts each block.
    pub fn encrypt_blocks(&self, blocks: &[Block]) -> Buffer<Block> {
        encrypt_with_instance(&INSTANCE, &self.0, blocks)
    }

    /// Runs the key owner's side of [`decrypt_to_shares`] on `count` blocks, and returns its shares
    /// of the plaintexts.
    pub fn assist_decryption(&self, party: &mut Party, count: usize) -> Result<Buffer<Block>> {
        run_decryption(party, OtRole::Sender, &self.0, &Buffer::zeroed(count))
    }
}

/// Returns this party's XOR shares of the plaintexts. The key owner learns nothing about the
/// blocks.
pub fn decrypt_to_shares(party: &mut Party, blocks: &[Block]) -> Result<Buffer<Block>> {
    run_decryption(party, OtRole::Receiver, &[0; ROUND_COUNT + 1], blocks)
}

fn encrypt_with_instance(
    instance: &Instance,
    addends: &[Block],
    blocks: &[Block],
) -> Buffer<Block> {
    let mut tiles = sliced::slice_blocks(blocks);
    tiles.par_iter_mut().for_each(|tile| {
        sliced::add_constant(tile, addends[0]);
        for (layer, &addend) in instance.layers.iter().zip(&addends[1..]) {
            sliced::apply_sbox_layer(tile, WORDS_PER_WIRE, |_, bits| {
                apply_sbox(bits, multiply_pairs(bits))
            });
            sliced::multiply_matrix(tile, layer);
            sliced::add_constant(tile, addend);
        }
    });
    sliced::unslice_blocks(tiles, blocks.len())
}

/// For each bit of an S-box, an OT for each of the two products in which it occurs.
type SboxOts = [[BitOt; 2]; 3];

fn run_decryption(
    party: &mut Party,
    role: OtRole,
    addends: &[Block],
    blocks: &[Block],
) -> Result<Buffer<Block>> {
    if blocks.is_empty() {
        return Ok(Buffer::default());
    }
    let mut tiles = sliced::slice_blocks(blocks);
    // With fewer blocks than one tile, only the occupied words are processed.
    let words = crate::bits::count_words(blocks.len()).min(WORDS_PER_WIRE);
    let (gates, mut rounds) = (tiles.len() * SBOX_COUNT * words, (0..ROUND_COUNT).rev());
    let mut messages = [3, 6].map(|words| Buffer::zeroed(words * gates));
    while rounds.len() > 0 {
        let batch_rounds = (TILE_ROUNDS_PER_BATCH / tiles.len()).clamp(1, rounds.len());
        let batch_ots = BitOt::generate_wide::<2>(party, role, 3 * gates * batch_rounds)?;
        for (ots, round) in batch_ots.as_chunks().0.chunks(gates).zip(&mut rounds) {
            tiles.par_iter_mut().for_each(|tile| {
                sliced::add_constant(tile, addends[round + 1]);
                sliced::multiply_matrix(tile, &INSTANCE.inverse_layers[round]);
            });
            let [masked_choices, responses] = &mut messages;
            match role {
                OtRole::Receiver => {
                    run_receiver_layer(party, &mut tiles, ots, masked_choices, responses)?
                }
                OtRole::Sender => {
                    run_sender_layer(party, &mut tiles, ots, masked_choices, responses)?
                }
            }
            party.channel.report_progress((ROUND_COUNT - round) as u64, ROUND_COUNT as u64);
        }
    }
    tiles.par_iter_mut().for_each(|tile| sliced::add_constant(tile, addends[0]));
    Ok(sliced::unslice_blocks(tiles, blocks.len()))
}

/// Runs the OT receiver's side of a layer of inverse S-boxes.
fn run_receiver_layer(
    party: &mut Party,
    tiles: &mut [Tile],
    ots: &[SboxOts],
    masked_choices: &mut [u64],
    responses: &mut [u64],
) -> Result<()> {
    for_each_sbox(tiles, ots, masked_choices, |bits, ots, masked_choice: &mut [u64; 3]| {
        *masked_choice = from_fn(|i| ots[i][0].mask_choice(bits[i]));
        bits
    });
    party.send(masked_choices)?;
    party.channel.recv_into(responses)?;
    for_each_sbox(tiles, ots, responses, |bits, ots, response: &mut [[u64; 2]; 3]| {
        combine_shares(bits, |i, n| ots[i][n].compute_share(bits[i], response[i][n]))
    });
    Ok(())
}

/// Runs the OT sender's side. A response does not depend on the masked choice, so the two messages
/// are sent concurrently.
fn run_sender_layer(
    party: &mut Party,
    tiles: &mut [Tile],
    ots: &[SboxOts],
    masked_choices: &mut [u64],
    responses: &mut [u64],
) -> Result<()> {
    for_each_sbox(tiles, ots, responses, |bits, ots, response: &mut [[u64; 2]; 3]| {
        *response =
            from_fn(|i| from_fn(|n| ots[i][n].compute_response(0, bits[OTHER_BITS[i][n]]).0));
        bits
    });
    party.send(responses)?;
    party.channel.recv_into(masked_choices)?;
    for_each_sbox(tiles, ots, masked_choices, |bits, ots, masked_choice: &mut [u64; 3]| {
        combine_shares(bits, |i, n| ots[i][n].compute_response(masked_choice[i], 0).1)
    });
    Ok(())
}

/// Returns this party's share of the output, where `cross(i, n)` is its share of the product of the
/// receiver's bit i and the sender's bit `OTHER_BITS[i][n]`.
#[inline(always)]
fn combine_shares(bits: [u64; 3], cross: impl Fn(usize, usize) -> u64) -> [u64; 3] {
    let [ab, ac, bc] = multiply_pairs(bits);
    let shares = [
        ab ^ cross(1, 1) ^ cross(2, 1),
        ac ^ cross(0, 1) ^ cross(2, 0),
        bc ^ cross(0, 0) ^ cross(1, 0),
    ];
    apply_inverse_sbox(bits, shares)
}

/// Replaces each word of S-boxes by the result of `step` on it, its OTs and its part of `message`.
fn for_each_sbox<M: bytemuck::Pod + Send>(
    tiles: &mut [Tile],
    ots: &[SboxOts],
    message: &mut [u64],
    step: impl Fn([u64; 3], &SboxOts, &mut M) -> [u64; 3] + Sync,
) {
    let gates = ots.len() / tiles.len();
    let parts = bytemuck::cast_slice_mut::<_, M>(message).par_chunks_mut(gates);
    (tiles, ots.par_chunks(gates), parts).into_par_iter().with_min_len(16).for_each(
        |(tile, ots, parts)| {
            sliced::apply_sbox_layer(tile, gates / SBOX_COUNT, |gate, bits| {
                step(bits, &ots[gate], &mut parts[gate])
            });
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptimizationGoal, run_pair};

    /// The first vector of Picnic's 20-round instance, whose bit 0 is its first byte's highest.
    #[test]
    fn the_generator_and_the_cipher_match_picnics_vector() {
        let [key, plaintext, ciphertext]: [Block; 3] =
            [0x80 << 120, 0xabff << 112, 0x0e30_720b_9f64_d5c2_a777_1c8c_238d_8f70]
                .map(Block::reverse_bits);
        let instance = Instance::new(20);
        let addends = Buffer::collect(instance.expand_key(key));
        assert_eq!(
            *encrypt_with_instance(&instance, &addends, &[plaintext; 600]),
            [ciphertext; 600]
        );
    }

    /// Encrypts one block as the LowMC paper specifies.
    fn encrypt_reference(key: &Key, block: Block) -> Block {
        const TABLE: [Block; 8] = [0, 1, 3, 6, 7, 4, 5, 2];
        (0..32).fold(block ^ key.0[0], |state, round| {
            let substituted =
                (0..30).step_by(3).map(|shift| TABLE[(state >> shift) as usize & 7] << shift);
            let state = substituted.sum::<Block>() | state >> 30 << 30;
            let bit =
                |i: usize| Block::from((INSTANCE.layers[round][i] & state).count_ones() % 2) << i;
            (0..128).map(bit).sum::<Block>() ^ key.0[round + 1]
        })
    }

    #[test]
    fn shared_decryption_inverts_32_reference_rounds() {
        let mut rng = Prg::from_key(1);
        let key = Key::new(&mut rng);
        // The last count needs more than one batch of OTs.
        for count in [0, 1, 65, 513, TILE_ROUNDS_PER_BATCH / ROUND_COUNT * sliced::TILE_LEN + 1] {
            let plaintexts = rng.random_values::<Block>(count);
            let ciphertexts = key.encrypt_blocks(&plaintexts);
            for (&plaintext, &ciphertext) in plaintexts.iter().zip(&*ciphertexts).take(513) {
                assert_eq!(encrypt_reference(&key, plaintext), ciphertext);
            }
            let (a, b) = run_pair(
                OptimizationGoal::Time,
                |party| decrypt_to_shares(party, &ciphertexts),
                |party| key.assist_decryption(party, count),
            )
            .unwrap();
            assert!((0..count).all(|i| a[i] ^ b[i] == plaintexts[i] && a[i] != 0 && b[i] != 0));
        }
    }
}
