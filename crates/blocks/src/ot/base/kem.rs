//! Random OTs from ML-KEM-768 (Masny and Rindal, CCS 2019).
//!
//! The receiver sends rho and a pair (r_0, r_1) that defines two encapsulation keys, with the same
//! rho and with t_j = r_j + H(j, rho, r_{1-j}), of which it can fix only one. The sender encapsulates
//! to both. The choice and the other pad both rest on Module-LWE.

use aws_lc_rs::kem::{DecapsulationKey, EncapsulationKey, ML_KEM_768};
use bytemuck::{Pod, Zeroable, bytes_of};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::hash::{OtHash, get_choice, swap_pair};
use super::kem_vector::{KemVector, UniformBlocks};
use crate::correlation::root::BASE_OT_COUNT;
use crate::{Block, Buffer, Party, Result};

/// The library fails only on a key or a ciphertext of another length, or on an unreduced key.
const VALID_INPUT: &str = "ML-KEM accepts inputs of the right length with reduced coefficients";

/// An encapsulation key in the encoding of FIPS 203.
#[derive(Clone, Copy, Pod, Zeroable, zeroize::Zeroize)]
#[repr(C)]
pub struct PublicKey {
    pub t: KemVector,
    pub rho: [u8; 32],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Request {
    pub halves: [KemVector; 2],
    pub rho: [u8; 32],
}

/// A ciphertext for each slot.
pub type Response = [[u8; 1088]; 2];

impl Request {
    fn new(hash: OtHash, index: usize, choice: u8, key: &PublicKey, other_half: KemVector) -> Self {
        let mask = Zeroizing::new(hash_to_vector(hash, index, choice, &key.rho, &other_half));
        let mut halves = [key.t.subtract_vector(&mask), other_half];
        swap_pair(&mut halves, choice);
        Self { halves, rho: key.rho }
    }

    pub fn derive_public_key(&self, hash: OtHash, index: usize, slot: u8) -> PublicKey {
        let mask =
            hash_to_vector(hash, index, slot, &self.rho, &self.halves[usize::from(1 - slot)]);
        PublicKey { t: self.halves[usize::from(slot)].add_vector(&mask), rho: self.rho }
    }
}

/// Returns both pads of each OT.
pub fn run_sender(party: &mut Party, hash: OtHash) -> Result<Buffer<[Block; 2]>> {
    let requests = party.recv::<Request>(BASE_OT_COUNT)?;
    let mut responses = Buffer::<Response>::zeroed(BASE_OT_COUNT);
    let mut pads = Buffer::<[Block; 2]>::zeroed(BASE_OT_COUNT);
    let tasks = (&requests[..], &mut responses[..], &mut pads[..]).into_par_iter().enumerate();
    tasks.try_for_each(|(i, (request, response, pads))| -> Result<()> {
        request.halves.iter().try_for_each(KemVector::validate)?;
        let secrets = [0, 1].map(|slot| {
            let key = request.derive_public_key(hash, i, slot);
            let key = EncapsulationKey::new(&ML_KEM_768, bytes_of(&key)).expect(VALID_INPUT);
            let (ciphertext, secret) = key.encapsulate().expect(VALID_INPUT);
            response[usize::from(slot)].copy_from_slice(ciphertext.as_ref());
            secret
        });
        let pad_hash = derive_pad_hash(hash, request, response);
        *pads =
            [0, 1].map(|slot| pad_hash.derive_pad(i, slot, &[secrets[usize::from(slot)].as_ref()]));
        Ok(())
    })?;
    party.send(&responses)?;
    Ok(pads)
}

/// A receiver that has sent its requests.
pub struct Receiver {
    hash: OtHash,
    choices: Zeroizing<Block>,
    secret_keys: Vec<DecapsulationKey>,
    requests: Vec<Request>,
}

impl Receiver {
    pub fn send_requests(party: &mut Party, hash: OtHash, choices: Block) -> Result<Self> {
        let uniform = party.rng.random_values::<UniformBlocks>(BASE_OT_COUNT);
        let create_request = |(i, uniform)| {
            let secret_key = DecapsulationKey::generate(&ML_KEM_768).expect(VALID_INPUT);
            let key = secret_key.encapsulation_key().and_then(|key| key.key_bytes());
            let key =
                Zeroizing::new(bytemuck::pod_read_unaligned(key.expect(VALID_INPUT).as_ref()));
            let other_half = KemVector::from_uniform(uniform);
            (secret_key, Request::new(hash, i, get_choice(choices, i), &key, other_half))
        };
        let (secret_keys, requests): (_, Vec<_>) =
            uniform.par_iter().enumerate().map(create_request).unzip();
        party.send(&requests)?;
        Ok(Self { hash, choices: choices.into(), secret_keys, requests })
    }

    /// Returns the chosen pad of each OT. A malformed ciphertext gives an unrelated pad and no
    /// error, which would show the sender that its slot was chosen.
    pub fn receive_pads(self, party: &mut Party) -> Result<Buffer<Block>> {
        let mut responses = party.recv::<Response>(BASE_OT_COUNT)?;
        let mut pads = Buffer::<Block>::zeroed(BASE_OT_COUNT);
        let tasks = (&mut responses[..], &mut pads[..]).into_par_iter().enumerate();
        tasks.for_each(|(i, (response, pad))| {
            let pad_hash = derive_pad_hash(self.hash, &self.requests[i], response);
            let choice = get_choice(*self.choices, i);
            swap_pair(response, choice);
            let secret =
                self.secret_keys[i].decapsulate(response[0][..].into()).expect(VALID_INPUT);
            *pad = pad_hash.derive_pad(i, choice, &[secret.as_ref()]);
        });
        Ok(pads)
    }
}

fn hash_to_vector(
    hash: OtHash,
    index: usize,
    slot: u8,
    rho: &[u8; 32],
    other_half: &KemVector,
) -> KemVector {
    let mut uniform = Zeroizing::new(UniformBlocks::zeroed());
    let (parts, output) = ([rho, bytes_of(other_half)], bytemuck::bytes_of_mut(&mut *uniform));
    hash.derive_hash(b"ML-KEM mask").fill_output(index, slot, &parts, output);
    KemVector::from_uniform(&uniform)
}

/// The hash for the pads of one OT, which depends on both of its messages.
fn derive_pad_hash(hash: OtHash, request: &Request, response: &Response) -> OtHash {
    hash.derive_hash(&[b"ML-KEM pad", bytes_of(request), response.as_flattened()].concat())
}
