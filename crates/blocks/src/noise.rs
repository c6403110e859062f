//! Exact sampling from the discrete Laplace distribution (Canonne, Kamath and Steinke, NeurIPS
//! 2020, algorithms 1 and 2). It uses integers only, so no rounding error weakens the privacy.

use rand::RngExt;

use crate::random::Prg;

/// True with probability exp(-`numerator` / `denominator`), for a ratio of at most 1.
fn sample_bernoulli_exp(rng: &mut Prg, numerator: u128, denominator: u128) -> bool {
    let mut step = 1;
    while rng.random_range(0..denominator * step) < numerator {
        step += 1;
    }
    step % 2 == 1
}

/// An integer x with probability proportional to exp(-|x| / scale), where the scale is
/// `scale_numerator` / `scale_denominator`. Both are from 1 to 2^100.
pub fn sample_discrete_laplace(
    rng: &mut Prg,
    scale_numerator: u128,
    scale_denominator: u128,
) -> i128 {
    loop {
        let remainder = rng.random_range(0..scale_numerator);
        if !sample_bernoulli_exp(rng, remainder, scale_numerator) {
            continue;
        }
        let mut quotient = 0;
        while sample_bernoulli_exp(rng, 1, 1) {
            quotient += 1;
        }
        let magnitude = ((remainder + scale_numerator * quotient) / scale_denominator) as i128;
        match (rng.random(), magnitude) {
            // Zero would otherwise come with both signs.
            (true, 0) => {}
            (true, _) => return -magnitude,
            (false, _) => return magnitude,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pearson's test against the probability mass function, with both tails pooled.
    #[test]
    fn samples_follow_the_distribution() {
        const SAMPLE_COUNT: usize = 200_000;
        for (numerator, denominator, limit) in [(1, 1, 6), (10, 3, 20), (1_000_000, 2_500_000, 2)] {
            let (mut rng, mut observed) = (Prg::from_key(numerator), vec![0.0; 2 * limit + 1]);
            for _ in 0..SAMPLE_COUNT {
                let sample = sample_discrete_laplace(&mut rng, numerator, denominator);
                observed
                    [(sample.clamp(-(limit as i128), limit as i128) + limit as i128) as usize] +=
                    1.0;
            }
            let ratio = (-(denominator as f64) / numerator as f64).exp();
            let statistic: f64 = (observed.iter().enumerate())
                .map(|(bin, observed)| {
                    let magnitude = bin.abs_diff(limit);
                    let tail_factor = if magnitude == limit { 1.0 } else { 1.0 - ratio };
                    let expected = SAMPLE_COUNT as f64 * ratio.powi(magnitude as i32) * tail_factor
                        / (1.0 + ratio);
                    (observed - expected).powi(2) / expected
                })
                .sum();
            let degrees_of_freedom = 2.0 * limit as f64;
            assert!(
                statistic < degrees_of_freedom + 5.0 * (2.0 * degrees_of_freedom).sqrt(),
                "{statistic}"
            );
        }
    }
}
