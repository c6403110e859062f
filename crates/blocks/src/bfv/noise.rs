//! The noise of the basic operations, as the deviation of one coefficient.
//!
//! A deviation d here denotes a subgaussian tail: P(|x| > z d) <= 2 exp(-z^2 / 2). Rounding errors
//! are assumed to be uniform and independent, as is usual. `docs/lattices.md` has the derivations.

use std::f64::consts::LN_2;

use super::ReplyBits;
use crate::bounds;

/// The deviation of a fresh error, whose variance is 21 / 2.
pub const ERROR_DEVIATION: f64 = 3.25;

/// The deviation of a fresh encryption: its error, plus at most 1/2 from scaling the message.
pub const FRESH_DEVIATION: f64 = ERROR_DEVIATION + 0.5;

/// Returns the z such that none of `coefficients` noise coefficients exceeds z deviations, except
/// with probability 2^-43.
pub fn compute_tail_factor(coefficients: usize) -> f64 {
    libm::sqrt(2.0 * LN_2 * (bounds::compute_union_bound_bits(coefficients) + 1) as f64)
}

/// Returns the factor by which independent noise terms grow in a sum of `terms` products, each with
/// a polynomial whose coefficients are at most `modulus` / 2.
pub fn compute_product_growth(degree: usize, terms: usize, modulus: f64) -> f64 {
    modulus / 2.0 * libm::sqrt(degree as f64 * terms as f64)
}

/// Returns the deviation that modulus switching adds: the rounding of the body, and that of the
/// mask times a secret with at most `degree` non-zero coefficients.
pub fn compute_rounding_deviation(degree: usize) -> f64 {
    libm::sqrt((degree as f64 + 1.0) / 12.0)
}

/// Returns the deviation that a key switch with `digits` digits in total adds.
pub fn compute_key_switch_deviation(degree: usize, digits: usize, digit_bits: u32) -> f64 {
    ERROR_DEVIATION * compute_product_growth(degree, digits, libm::exp2(digit_bits.into()))
}

/// Returns the shortest replies that decrypt correctly if their noise, at one limb, is at most a
/// quarter of q / 2t. Rounding the body takes another quarter, and rounding the mask the remaining
/// half.
pub fn compute_reply_bits(degree: usize, plain_modulus: u64, replies: usize) -> ReplyBits {
    let bits = |error: f64, share: f64| {
        libm::ceil(libm::log2(2.0 * plain_modulus as f64 * error / share)) as u32
    };
    // The slack covers the rounding of the sizes and the recipient's rescaling.
    ReplyBits {
        body: bits(0.51, 0.25),
        mask: bits(compute_tail_factor(replies * degree) * compute_rounding_deviation(degree), 0.5),
    }
}

#[cfg(test)]
impl super::Bfv {
    /// Returns the noise of each coefficient, relative to `message`.
    pub(crate) fn measure_noise(
        &self,
        key: &super::SecretKey,
        ciphertext: &super::Ciphertext,
        message: &[u64],
    ) -> Vec<f64> {
        let mut rest = self.compute_phase(key, ciphertext);
        let limbs = rest.limb_count();
        self.ring.sub(&mut rest, &self.scale_message(message, limbs));
        // The remainders of dividing by one prime after another are the noise's signed digits.
        let (mut noise, mut weight) = (vec![0.0; message.len()], 1.0);
        for limb in (0..limbs).rev() {
            let prime = self.ring.transforms()[limb].modulus().value();
            for (noise, &digit) in
                noise.iter_mut().zip(self.ring.to_coefficients(&rest, limb).iter())
            {
                *noise +=
                    weight * (digit as f64 - if digit > prime / 2 { prime as f64 } else { 0.0 });
            }
            weight *= prime as f64;
            rest = self.ring.switch_down(&rest, limb.max(1));
        }
        noise
    }
}

/// The root mean square of measured noise.
#[cfg(test)]
pub(crate) fn compute_deviation(noise: &[f64]) -> f64 {
    (noise.iter().map(|x| x * x).sum::<f64>() / noise.len() as f64).sqrt()
}
