//! Random OTs from Diffie-Hellman on ristretto255 (Masny and Rindal, CCS 2019), batched as by
//! McQuoid, Rosulek and Roy (Asiacrypt 2021).
//!
//! The receiver sends a pair (r_0, r_1) that defines two public keys, r_j + H(j, r_{1-j}), of which
//! it can fix only one. The pair is uniform, so it hides the choice from an unbounded sender. The
//! other pad rests on Diffie-Hellman.

use rayon::prelude::*;
use veilset_kernels::ristretto::{EncodedPoint, FixedBase, Points, Scalar};
use zeroize::Zeroizing;

use super::hash::{OtHash, encode_points, get_choice, swap_pair};
use crate::correlation::root::BASE_OT_COUNT;
use crate::{Block, Buffer, Party, Result};

type Request = [EncodedPoint; 2];

/// Returns both pads of each OT.
pub fn run_sender(party: &mut Party, hash: OtHash) -> Result<Buffer<[Block; 2]>> {
    let secret_key = party.rng.random_scalar();
    let response = encode_points(&FixedBase::generator().mul(std::slice::from_ref(&secret_key)))[0];
    let requests = party.recv::<Request>(BASE_OT_COUNT)?;
    party.send(&[response])?;

    let pad_hash = hash.derive_hash(b"curve pad");
    let derive_pads = |slot: u8| -> Result<Buffer<Block>> {
        let [own_halves, other_halves] = [slot, 1 - slot]
            .map(|slot| Buffer::collect(requests.iter().map(|pair| pair[usize::from(slot)])));
        let masks = hash_to_points(hash, |_| slot, &other_halves);
        let mut secrets = Buffer::zeroed(BASE_OT_COUNT);
        Points::decode(&own_halves)?.add(&masks).mul_encode(&secret_key, &mut secrets);
        Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
            pad_hash.derive_pad(i, slot, &[requests[i].as_flattened(), &response, &secrets[i]])
        })))
    };
    let pads = [0, 1].into_par_iter().map(derive_pads).collect::<Result<Vec<_>>>()?;
    Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| [pads[0][i], pads[1][i]])))
}

/// A receiver that has sent its requests.
pub struct Receiver {
    hash: OtHash,
    choices: Zeroizing<Block>,
    secret_keys: Zeroizing<Vec<Scalar>>,
    requests: Buffer<Request>,
}

impl Receiver {
    pub fn send_requests(party: &mut Party, hash: OtHash, choices: Block) -> Result<Self> {
        let generator = FixedBase::generator();
        let secret_keys = party.rng.random_scalars(BASE_OT_COUNT);
        let other_halves = encode_points(&generator.mul(&party.rng.random_scalars(BASE_OT_COUNT)));
        let masks = hash_to_points(hash, |i| get_choice(choices, i), &other_halves);
        let chosen_halves = encode_points(&generator.mul(&secret_keys).sub(&masks));
        let requests = Buffer::collect((0..BASE_OT_COUNT).map(|i| {
            let mut pair = [chosen_halves[i], other_halves[i]];
            swap_pair(&mut pair, get_choice(choices, i));
            pair
        }));
        party.send(&requests)?;
        Ok(Self { hash, choices: choices.into(), secret_keys, requests })
    }

    /// Returns the chosen pad of each OT.
    pub fn receive_pads(self, party: &mut Party) -> Result<Buffer<Block>> {
        let response: EncodedPoint = party.channel.recv_value()?;
        let secrets = encode_points(&FixedBase::new(&response)?.mul(&self.secret_keys));
        let pad_hash = self.hash.derive_hash(b"curve pad");
        Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
            let parts = [self.requests[i].as_flattened(), &response, &secrets[i]];
            pad_hash.derive_pad(i, get_choice(*self.choices, i), &parts)
        })))
    }
}

fn hash_to_points(
    hash: OtHash,
    get_slot: impl Fn(usize) -> u8,
    other_halves: &[EncodedPoint],
) -> Points {
    let mask_hash = hash.derive_hash(b"curve mask");
    let mut uniform = Buffer::<[u8; 64]>::zeroed(BASE_OT_COUNT);
    for (i, bytes) in uniform.iter_mut().enumerate() {
        mask_hash.fill_output(i, get_slot(i), &[&other_halves[i]], bytes);
    }
    Points::from_uniform(&uniform)
}
