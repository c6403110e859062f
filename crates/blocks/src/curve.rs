//! Batches of group elements under one secret exponent: the commutative weak PRF of DDH.

use rayon::prelude::*;
pub use veilset_kernels::ristretto::{EncodedPoint, Points, Scalar};
use zeroize::Zeroizing;

use crate::{Block, Buffer, Party, Result};

/// The number of points in one parallel task.
const POINTS_PER_TASK: usize = 256;

/// The number of points in one message, small enough that the peer can soon start working.
const POINTS_PER_MESSAGE: usize = 1 << 13;

/// A hash from digests to the group, modelled as a random oracle.
pub struct GroupHash([u8; 32]);

impl GroupHash {
    /// Derives the hash. The peer must make the same call at the same point of the protocol.
    pub fn new(party: &mut Party) -> Self {
        Self(party.derive_public_seed("hash to group"))
    }

    /// Hashes each digest to a point.
    pub fn hash_to_points(&self, digests: &[Block]) -> Points {
        let mut uniform = Buffer::<[u8; 64]>::zeroed(digests.len());
        for (bytes, digest) in uniform.iter_mut().zip(digests) {
            blake3::Hasher::new_keyed(&self.0)
                .update(&digest.to_le_bytes())
                .finalize_xof()
                .fill(bytes);
        }
        Points::from_uniform(&uniform)
    }
}

/// A hash from group elements to 128-bit tags.
pub struct TagHash([u8; 32]);

impl TagHash {
    /// Derives the hash. The peer must make the same call at the same point of the protocol.
    pub fn new(party: &mut Party) -> Self {
        Self(party.derive_public_seed("hash from group"))
    }

    /// Returns the tag of an element.
    pub fn hash_point(&self, point: &EncodedPoint) -> Block {
        bytemuck::pod_read_unaligned(&blake3::keyed_hash(&self.0, point).as_bytes()[..16])
    }

    /// Returns the tags of many elements.
    pub fn hash_points(&self, points: &[EncodedPoint]) -> Buffer<Block> {
        let mut tags = Buffer::zeroed(points.len());
        tags.par_iter_mut()
            .zip(points)
            .with_min_len(POINTS_PER_TASK)
            .for_each(|(tag, point)| *tag = self.hash_point(point));
        tags
    }
}

/// Raises the point of each input to `exponent`, on all threads.
pub fn exponentiate<T: Sync>(
    inputs: &[T],
    points: impl Fn(&[T]) -> Result<Points> + Sync,
    exponent: &Scalar,
) -> Result<Buffer<EncodedPoint>> {
    let mut results = Buffer::zeroed(inputs.len());
    let chunks = inputs.par_chunks(POINTS_PER_TASK).zip(results.par_chunks_mut(POINTS_PER_TASK));
    chunks.try_for_each(|(inputs, results)| {
        points(inputs).map(|points| points.mul_encode(exponent, results))
    })?;
    Ok(results)
}

/// Returns the multiplicative inverse of `exponent`.
pub fn invert_scalar(exponent: &Scalar) -> Zeroizing<Scalar> {
    Zeroizing::new(exponent.invert())
}

/// Validates and decodes elements.
pub fn decode_points(encoded: &[EncodedPoint]) -> Result<Points> {
    Ok(Points::decode(encoded)?)
}

/// Sends the point of each input raised to `exponent`, in batches as they are ready.
pub fn exponentiate_and_send<T: Sync>(
    party: &mut Party,
    inputs: &[T],
    points: impl Fn(&[T]) -> Result<Points> + Sync,
    exponent: &Scalar,
) -> Result<()> {
    for (batch, batch_inputs) in inputs.chunks(POINTS_PER_MESSAGE).enumerate() {
        party.send(&exponentiate(batch_inputs, &points, exponent)?)?;
        party.channel.report_progress((batch * POINTS_PER_MESSAGE) as u64, inputs.len() as u64);
    }
    Ok(())
}

/// Receives the `count` points of [`exponentiate_and_send`], raises each to `exponent`, and returns
/// the results of `map_point`.
pub fn recv_and_exponentiate<T: bytemuck::Pod + Send>(
    party: &mut Party,
    count: usize,
    exponent: &Scalar,
    map_point: impl Fn(&EncodedPoint) -> T + Sync,
) -> Result<Buffer<T>> {
    let mut outputs = Buffer::zeroed(count);
    for (batch, outputs) in outputs.chunks_mut(POINTS_PER_MESSAGE).enumerate() {
        let results = exponentiate(&party.recv(outputs.len())?, decode_points, exponent)?;
        outputs
            .par_iter_mut()
            .zip(&*results)
            .with_min_len(POINTS_PER_TASK)
            .for_each(|(outputs, point)| *outputs = map_point(point));
        party.channel.report_progress((batch * POINTS_PER_MESSAGE) as u64, count as u64);
    }
    Ok(outputs)
}

/// Sends encoded points in the batches that [`recv_and_exponentiate`] expects.
pub fn send_points(party: &mut Party, points: &[EncodedPoint]) -> Result<()> {
    points.chunks(POINTS_PER_MESSAGE).try_for_each(|batch| party.send(batch))
}

/// Receives the `count` points of [`exponentiate_and_send`] without decoding them.
/// [`decode_points`] validates them.
pub fn recv_points(party: &mut Party, count: usize) -> Result<Buffer<EncodedPoint>> {
    let mut points = Buffer::zeroed(count);
    points.chunks_mut(POINTS_PER_MESSAGE).try_for_each(|batch| party.channel.recv_into(batch))?;
    Ok(points)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{InvalidMessage, OptimizationGoal, run_pair};

    #[test]
    fn the_exponents_commute() {
        let run_party = |party: &mut Party| {
            let (hash, key) = (GroupHash::new(party), party.rng.random_scalar());
            exponentiate_and_send(
                party,
                &[1, 2, 3],
                |digests| Ok(hash.hash_to_points(digests)),
                &key,
            )?;
            recv_and_exponentiate(party, 3, &key, |point| *point)
        };
        let (a, b) = run_pair(OptimizationGoal::Time, run_party, run_party).unwrap();
        assert_eq!(*a, *b);
        assert_ne!(a[0], a[1]);
    }

    #[test]
    fn an_invalid_point_is_rejected() {
        let result = run_pair(
            OptimizationGoal::Time,
            |party| recv_and_exponentiate(party, 1, &Scalar::ONE, |_| 0u8).map(drop),
            |party| send_points(party, &[[0xff; 32]]),
        );
        assert_eq!(result, Err(InvalidMessage::InvalidPoint.into()));
    }
}
