//! Random OTs from ElGamal on ristretto255 (Aiello, Ishai and Reingold, Eurocrypt 2001).
//!
//! The receiver encrypts its choice c as (U, V) under X = xG. The sender returns W = sU + rG, and the
//! secret of slot j is s(V - jG) + rX = xW + (c - j)sG. W is independent of s, so the other pad is
//! hidden from an unbounded receiver, whatever points it sends. The choice rests on DDH.

use veilset_kernels::ristretto::{EncodedPoint, FixedBase, Points, Scalar};
use zeroize::Zeroizing;

use super::hash::{OtHash, encode_points, get_choice};
use crate::correlation::root::BASE_OT_COUNT;
use crate::{Block, Buffer, Party, Result};

/// The public key X = xG, and for each OT the ciphertext (U, V) = (uG, uX + cG).
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Request {
    public_key: EncodedPoint,
    u: [EncodedPoint; BASE_OT_COUNT],
    v: [EncodedPoint; BASE_OT_COUNT],
}

impl Request {
    fn derive_pad(&self, hash: OtHash, i: usize, slot: u8, parts: [&EncodedPoint; 2]) -> Block {
        hash.derive_pad(i, slot, &[&self.public_key, &self.u[i], &self.v[i], parts[0], parts[1]])
    }
}

/// Returns both pads of each OT.
pub fn run_sender(party: &mut Party, hash: OtHash) -> Result<Buffer<[Block; 2]>> {
    let (generator, hash) = (FixedBase::generator(), hash.derive_hash(b"ElGamal pad"));
    let (s, r) = (party.rng.random_scalar(), party.rng.random_scalars(BASE_OT_COUNT));
    let request: Request = party.channel.recv_value()?;
    let (responses, secrets) = rayon::join(
        || Points::decode(&request.u).map(|u| encode_points(&u.mul(&s).add(&generator.mul(&r)))),
        || -> Result<_> {
            let blinds = FixedBase::new(&request.public_key)?.mul(&r);
            let zero_secrets = Points::decode(&request.v)?.mul(&s).add(&blinds);
            let offsets = generator.mul(&Zeroizing::new([*s; BASE_OT_COUNT])[..]);
            Ok([encode_points(&zero_secrets), encode_points(&zero_secrets.sub(&offsets))])
        },
    );
    let (responses, secrets) = (responses?, secrets?);
    party.send(&responses)?;
    Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
        [0, 1].map(|slot| {
            request.derive_pad(hash, i, slot, [&responses[i], &secrets[usize::from(slot)][i]])
        })
    })))
}

/// A receiver that has sent its requests.
pub struct Receiver {
    hash: OtHash,
    choices: Zeroizing<Block>,
    secret_key: Zeroizing<Scalar>,
    request: Box<Request>,
}

impl Receiver {
    pub fn send_requests(party: &mut Party, hash: OtHash, choices: Block) -> Result<Self> {
        let generator = FixedBase::generator();
        let (secret_key, u) = (party.rng.random_scalar(), party.rng.random_scalars(BASE_OT_COUNT));
        let v =
            (0..BASE_OT_COUNT).map(|i| u[i] * *secret_key + Scalar::from(get_choice(choices, i)));
        let v = Zeroizing::new(Vec::from_iter(v));
        let mut request: Box<Request> = bytemuck::zeroed_box();
        let public_key = std::slice::from_mut(&mut request.public_key);
        generator.mul(std::slice::from_ref(&secret_key)).encode(public_key);
        generator.mul(&u).encode(&mut request.u);
        generator.mul(&v).encode(&mut request.v);
        party.channel.send_value(&*request)?;
        let hash = hash.derive_hash(b"ElGamal pad");
        Ok(Self { hash, choices: choices.into(), secret_key, request })
    }

    /// Returns the chosen pad of each OT.
    pub fn receive_pads(self, party: &mut Party) -> Result<Buffer<Block>> {
        let responses = party.recv::<EncodedPoint>(BASE_OT_COUNT)?;
        let mut secrets = Buffer::zeroed(BASE_OT_COUNT);
        Points::decode(&responses)?.mul_encode(&self.secret_key, &mut secrets);
        Ok(Buffer::collect((0..BASE_OT_COUNT).map(|i| {
            let slot = get_choice(*self.choices, i);
            self.request.derive_pad(self.hash, i, slot, [&responses[i], &secrets[i]])
        })))
    }
}
