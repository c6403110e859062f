//! Compares each supported backend with RFC 9496 and with curve25519-dalek.

use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoPoint};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::rfc9496::{DERIVED, INVALID, MULTIPLES, UNIFORM, parse};
use super::*;

fn iter_backends() -> impl Iterator<Item = Backend> {
    Backend::supported().filter(|backend| !matches!(backend, Backend::Neon | Backend::Avx2))
}

fn collect_encodings(len: usize, write: impl FnOnce(&mut [EncodedPoint])) -> Vec<EncodedPoint> {
    let mut output = vec![[0xAA; 32]; len];
    write(&mut output);
    output
}

fn encode_points(points: &Points) -> Vec<EncodedPoint> {
    collect_encodings(points.len(), |output| points.encode(output))
}

fn encode_reference(len: usize, point: impl Fn(usize) -> RistrettoPoint) -> Vec<EncodedPoint> {
    (0..len).map(|i| point(i).compress().0).collect()
}

fn sample_strings(len: usize, rng: &mut StdRng) -> Vec<[u8; 64]> {
    (0..len).map(|_| rng.random()).collect()
}

fn random_scalar(rng: &mut StdRng) -> Scalar {
    Scalar::from_bytes_mod_order_wide(&rng.random())
}

/// Scalars whose digits, four or five bits wide, sit at the ends of their range or carry all the way.
fn list_extreme_scalars() -> Vec<Scalar> {
    let mut scalars: Vec<_> = (0..34u8).map(Scalar::from).collect();
    for width in [4, 5] {
        let (radix, half) = (Scalar::from(1u8 << width), 1u8 << (width - 1));
        for digit in [1, half - 1, half, half + 1, 2 * half - 1].map(Scalar::from) {
            scalars.push((0..252 / width).fold(Scalar::ZERO, |sum, _| sum * radix + digit));
        }
    }
    for top in [0x08, 0x10] {
        let power = Scalar::from_bytes_mod_order(std::array::from_fn(|i| top * u8::from(i == 31)));
        scalars.extend([power - Scalar::ONE, power, power + Scalar::ONE]);
    }
    scalars.push(Scalar::ONE.div_by_2());
    scalars.into_iter().flat_map(|scalar| [scalar, -scalar]).collect()
}

#[test]
fn multiples_of_the_generator_match_the_rfc() {
    let multiples = parse(MULTIPLES);
    let scalars: Vec<_> = (0..16u8).map(Scalar::from).collect();
    assert_eq!(encode_points(&FixedBase::generator().mul(&scalars)), multiples);
    for backend in iter_backends() {
        let decode = |encodings: &[EncodedPoint]| Points::decode_on(backend, encodings).unwrap();
        assert_eq!(encode_points(&decode(&multiples)), multiples);
        assert_eq!(encode_points(&decode(&[multiples[1]; 16]).mul_each(&scalars)), multiples);
        let sums = decode(&multiples[..15]).add(&decode(&[multiples[1]; 15]));
        assert_eq!(encode_points(&sums), multiples[1..]);
    }
}

#[test]
fn derived_points_match_the_rfc() {
    for backend in iter_backends() {
        assert_eq!(
            encode_points(&Points::from_uniform_on(backend, &parse(UNIFORM))),
            parse(DERIVED)
        );
    }
}

#[test]
fn an_invalid_encoding_of_the_rfc_is_rejected_anywhere_in_a_batch() {
    let valid = parse(MULTIPLES)[1];
    let mut top_bit_set = valid;
    top_bit_set[31] |= 0x80;
    for backend in iter_backends() {
        for invalid in parse(INVALID).into_iter().chain([top_bit_set]) {
            assert!(FixedBase::new_on(backend, &invalid).is_err());
            for position in (0..75).step_by(9).chain([74]) {
                let mut batch = [valid; 75];
                batch[position] = invalid;
                assert!(Points::decode_on(backend, &batch).is_err());
            }
        }
    }
}

#[test]
fn decoding_accepts_what_dalek_accepts() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut candidates: Vec<EncodedPoint> = (0..2000).map(|_| rng.random()).collect();
    for low in 0..=255 {
        let (mut small, mut near_p) = ([0; 32], [0xFF; 32]);
        (small[0], near_p[0], near_p[31]) = (low, low, 0x7F);
        candidates.extend([small, near_p]);
    }
    for candidate in candidates {
        let valid = CompressedRistretto(candidate).decompress().is_some();
        for backend in iter_backends() {
            let decoded = Points::decode_on(backend, &[candidate]).ok();
            assert_eq!(decoded.as_ref().map(encode_points), valid.then(|| vec![candidate]));
        }
    }
}

#[test]
fn every_operation_matches_dalek_at_any_length() {
    let mut rng = StdRng::seed_from_u64(2);
    for len in (0..=17).chain([24, 63, 64, 65, 129, 1001]) {
        let strings = [(); 2].map(|()| sample_strings(len, &mut rng));
        let scalars: Vec<_> = (0..len).map(|_| random_scalar(&mut rng)).collect();
        let key = random_scalar(&mut rng);
        let p = |i: usize| RistrettoPoint::from_uniform_bytes(&strings[0][i]);
        let q = |i: usize| RistrettoPoint::from_uniform_bytes(&strings[1][i]);
        for backend in iter_backends() {
            let left = Points::from_uniform_on(backend, &strings[0]);
            let right = Points::decode_on(backend, &encode_reference(len, q)).unwrap();
            assert_eq!((left.len(), left.is_empty()), (len, len == 0));
            let copy = left.clone();
            let on_another_thread =
                std::thread::spawn(move || encode_points(&copy)).join().unwrap();
            assert_eq!(on_another_thread, encode_reference(len, p));
            assert_eq!(encode_points(&left.add(&right)), encode_reference(len, |i| p(i) + q(i)));
            assert_eq!(encode_points(&left.sub(&right)), encode_reference(len, |i| p(i) - q(i)));
            assert_eq!(encode_points(&left.mul(&key)), encode_reference(len, |i| p(i) * key));
            assert_eq!(
                encode_points(&left.mul_each(&scalars)),
                encode_reference(len, |i| p(i) * scalars[i])
            );
            let products = collect_encodings(len, |output| right.mul_encode(&key, output));
            assert_eq!(products, encode_reference(len, |i| q(i) * key));
            let doubled = collect_encodings(len, |output| left.encode_doubled(output));
            assert_eq!(doubled, encode_reference(len, |i| p(i) + p(i)));
            assert_eq!(left.is_identity(), vec![false; len]);
            let powers = FixedBase::new_on(backend, &RISTRETTO_BASEPOINT_COMPRESSED.0).unwrap();
            let powers = encode_points(&powers.mul(&scalars));
            assert_eq!(powers, encode_reference(len, |i| RistrettoPoint::mul_base(&scalars[i])));
        }
    }
}

#[test]
fn extreme_scalars_match_dalek() {
    let scalars = list_extreme_scalars();
    let base = RistrettoPoint::from_uniform_bytes(&[7; 64]);
    let products = encode_reference(scalars.len(), |i| base * scalars[i]);
    for backend in iter_backends() {
        let table = FixedBase::new_on(backend, &base.compress().0).unwrap();
        assert_eq!(encode_points(&table.mul(&scalars)), products);
        let copies = Points::from_uniform_on(backend, &vec![[7; 64]; scalars.len()]);
        assert_eq!(encode_points(&copies.mul_each(&scalars)), products);
        let one = Points::from_uniform_on(backend, &[[7; 64]]);
        for (scalar, product) in scalars.iter().zip(&products) {
            assert_eq!(encode_points(&one.mul(scalar)), [*product]);
            assert_eq!(collect_encodings(1, |output| one.mul_encode(scalar, output)), [*product]);
        }
    }
}

#[test]
fn the_identity_in_any_form_does_not_affect_other_lanes() {
    let mut rng = StdRng::seed_from_u64(3);
    let (strings, key) = (sample_strings(200, &mut rng), random_scalar(&mut rng));
    let cancelled: Vec<_> = (0..200).map(|i| i % 3 == 0).collect();
    let point = |i: usize| RistrettoPoint::from_uniform_bytes(&strings[i]);
    let taken = |i: usize| point(i) * Scalar::from(u8::from(cancelled[i]));
    let rest = |i: usize| point(i) - taken(i);
    for backend in iter_backends() {
        // Decoding picks one of four curve points, so the differences take all four forms.
        let decoded = Points::decode_on(backend, &encode_reference(200, taken)).unwrap();
        let points = Points::from_uniform_on(backend, &strings).sub(&decoded);
        assert_eq!(points.is_identity(), cancelled);
        assert_eq!(encode_points(&points), encode_reference(200, rest));
        let doubled = collect_encodings(200, |output| points.encode_doubled(output));
        assert_eq!(doubled, encode_reference(200, |i| rest(i) + rest(i)));
        let products = collect_encodings(200, |output| points.mul_encode(&key, output));
        assert_eq!(products, encode_reference(200, |i| rest(i) * key));
        assert_eq!(FixedBase::new_on(backend, &[0; 32]).unwrap().mul(&[key]).is_identity(), [true]);
    }
}

#[test]
#[should_panic(expected = "one encoding for each point")]
fn a_short_output_is_rejected() {
    Points::from_uniform(&[[1; 64]; 2]).mul_encode(&Scalar::ONE, &mut [[0; 32]]);
}

#[test]
fn stored_points_are_gathered_by_index() {
    let multiples = parse(MULTIPLES);
    for backend in iter_backends() {
        let stored = StoredPoints::new(&Points::decode_on(backend, &multiples[..13]).unwrap());
        for indices in [&[][..], &[12], &[3, 3, 0, 12, 7, 8, 1, 9, 11, 2]] {
            let expected: Vec<_> = indices.iter().map(|&index| multiples[index as usize]).collect();
            assert_eq!(encode_points(&stored.gather(indices)), expected);
        }
    }
}
