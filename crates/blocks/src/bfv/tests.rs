//! Compares the scheme with schoolbook arithmetic, and its noise with the documented bounds.

use super::noise::{self, compute_deviation};
use super::*;
use crate::{InvalidMessage, OptimizationGoal, Prg, run_pair};

const T: u64 = 65537;

fn sample_message(bfv: &Bfv, rng: &mut Prg) -> Vec<u64> {
    rng.random_values::<u64>(bfv.ring.degree()).iter().map(|word| word % T).collect()
}

/// The product modulo X^N + 1, over the integers.
fn mul_schoolbook(a: &[i128], b: &[i128]) -> Vec<i128> {
    let mut product = vec![0; 2 * a.len()];
    for (i, a) in a.iter().enumerate() {
        product[i..].iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
    }
    (0..a.len()).map(|i| product[i] - product[i + a.len()]).collect()
}

fn center_residues(residues: &[u64], modulus: u64) -> Vec<i128> {
    residues
        .iter()
        .map(|&x| i128::from(x) - i128::from(x > modulus / 2) * i128::from(modulus))
        .collect()
}

/// Asserts that the bound holds and exceeds the measured deviation by a factor of at most `slack`.
fn assert_near(noise: &[f64], bound: f64, slack: f64) {
    let measured = compute_deviation(noise);
    assert!(measured < 1.05 * bound && bound < slack * measured, "{measured} against {bound}");
}

#[test]
fn a_ciphertext_is_a_ring_lwe_sample_by_schoolbook_arithmetic() {
    let (bfv, mut rng) = (Bfv::new(2048, T, &[50]), Prg::from_key(1));
    let (key, message, q) =
        (bfv.generate_secret_key(&mut rng), sample_message(&bfv, &mut rng), bfv.first_prime());
    let ciphertext = bfv.encrypt(&key, &message, &mut rng).expand(&bfv);
    let [body, mask, secret] = [&ciphertext.body, &ciphertext.mask, key.poly()]
        .map(|poly| center_residues(&bfv.ring.to_coefficients(poly, 0), q));
    for value in -1..=1 {
        assert!((600..770).contains(&secret.iter().filter(|&&s| s == value).count()));
    }
    let as_floats = |values: &[i128]| values.iter().map(|&x| x as f64).collect::<Vec<_>>();
    assert_near(&as_floats(&mask), q as f64 / 12f64.sqrt(), 1.05);

    let (q, t, pad) = (i128::from(q), i128::from(T), mul_schoolbook(&mask, &secret));
    let error = |i: usize| {
        (body[i] + pad[i] - (q * i128::from(message[i]) + t / 2) / t + q / 2).rem_euclid(q) - q / 2
    };
    let errors = as_floats(&(0..2048).map(error).collect::<Vec<_>>());
    assert_near(&errors, noise::ERROR_DEVIATION, 1.05);
    assert_eq!(errors, bfv.measure_noise(&key, &ciphertext, &message));
}

#[test]
fn plaintext_products_are_schoolbook_products_at_every_modulus() {
    let (bfv, mut rng) = (Bfv::new(4096, T, &[45, 30, 31]), Prg::from_key(2));
    let key = bfv.generate_secret_key(&mut rng);
    let [a, b] = [(); 2].map(|()| sample_message(&bfv, &mut rng));
    let expected = mul_schoolbook(&center_residues(&a, T), &center_residues(&b, T));
    let expected: Vec<u64> = expected.iter().map(|x| x.rem_euclid(T.into()) as u64).collect();
    let mut product = bfv.zero_ciphertext(3);
    bfv.mul_plain_add(
        &mut product,
        &bfv.encrypt(&key, &a, &mut rng).expand(&bfv),
        &bfv.lift_plaintext(&b, 3),
    );
    let bound = noise::FRESH_DEVIATION * noise::compute_product_growth(4096, 1, T as f64);
    assert_near(&bfv.measure_noise(&key, &product, &expected), bound, 2.2);
    for limbs in 1..=3 {
        let switched = bfv.switch_modulus(&product, limbs);
        assert_eq!(*bfv.decrypt(&key, &switched), expected);
        if limbs < 3 {
            assert_near(
                &bfv.measure_noise(&key, &switched, &expected),
                noise::compute_rounding_deviation(4096),
                1.3,
            );
        }
    }
}

#[test]
fn slots_rotate_over_the_wire_at_every_degree() {
    let cases: [(usize, &[u32], u32, usize); 4] = [
        (2048, &[50], 10, 1),
        (4096, &[50, 37], 17, 2),
        (8192, &[50; 4], 50, 3),
        (16384, &[48; 3], 24, 3),
    ];
    for (degree, prime_bits, digit_bits, limbs) in cases {
        let (bfv, mut rng) = (Bfv::new(degree, T, prime_bits), Prg::from_key(3));
        let (key, slots) = (bfv.generate_secret_key(&mut rng), sample_message(&bfv, &mut rng));
        let (mut message, mut expected) = (slots.clone(), slots);
        expected.chunks_mut(degree / 2).for_each(|row| row.rotate_left(5));
        bfv.encode(&mut message);
        let bits = noise::compute_reply_bits(degree, T, 1);
        let (mut decrypted, rotated) = run_pair(
            OptimizationGoal::Time,
            |party| {
                RotationKey::send(party, &bfv, &key, 5, digit_bits)?;
                bfv.send_seeded(party, &bfv.encrypt(&key, &message, &mut rng))?;
                Ok(bfv.decrypt(&key, &bfv.recv_reply(party, bits)?))
            },
            |party| {
                let rotation = RotationKey::recv(party, &bfv, 5, digit_bits)?;
                let fresh = bfv.recv_seeded(party, prime_bits.len())?;
                let rotated = rotation.rotate_slots(&bfv, &bfv.switch_modulus(&fresh, limbs));
                party.send(&bfv.compress_reply(&rotated, bits))?;
                Ok(rotated)
            },
        )
        .unwrap();
        let digits =
            prime_bits[..limbs].iter().map(|bits| bits.div_ceil(digit_bits) as usize).sum();
        assert_near(
            &bfv.measure_noise(&key, &rotated, &decrypted),
            noise::compute_key_switch_deviation(degree, digits, digit_bits),
            2.2,
        );
        bfv.decode(&mut decrypted);
        assert_eq!(*decrypted, expected);
    }
}

#[test]
fn an_unreduced_ciphertext_is_rejected() {
    let bfv = Bfv::new(2048, T, &[50]);
    let result = run_pair(
        OptimizationGoal::Time,
        |party| bfv.recv_seeded(party, 1).map(drop),
        |party| party.send(&vec![0xffu8; SeededCiphertext::wire_size(2048, 50)]),
    );
    assert_eq!(
        result,
        Err(InvalidMessage::UnreducedCoefficient { modulus: bfv.first_prime() }.into())
    );
}

#[test]
#[should_panic(expected = "128-bit security")]
fn a_modulus_one_bit_above_the_table_is_rejected() {
    Bfv::new(4096, T, &[47, 30, 30]);
}
