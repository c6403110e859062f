//! Checks each field and its LPN code against the definition of a correlation.

use rand::prelude::*;

use super::*;
use crate::cipher::tests::{KEY, encrypt_reference};
use crate::{Block, Cipher};

fn sample_value<F: Field>(rng: &mut StdRng) -> F::Value {
    F::from_bits(&(0..F::BITS).map(|_| rng.random_range(0..2)).collect::<Vec<_>>())
}

/// Encodes both parties' shares of random correlations, and returns the output values.
fn encode_correlations<F: Field>(secret_values: &[F::Value]) -> Vec<F::Value> {
    let mut rng = StdRng::seed_from_u64(3);
    let (delta, matrix) = (rng.random(), Cipher::new(rng.random()));
    let keys: Vec<Block> = secret_values.iter().map(|_| rng.random()).collect();
    let macs: Vec<Block> =
        keys.iter().zip(secret_values).map(|(key, &v)| key ^ F::scale_block(delta, v)).collect();
    let (mut new_keys, mut new_macs) = (vec![0; 8 * ENCODE_STEP], vec![0; 8 * ENCODE_STEP]);
    let mut values = vec![F::Value::from(0); 8 * ENCODE_STEP];
    F::encode_lpn(
        &matrix,
        CorrelationSlice { blocks: &keys, values: &[] },
        0,
        &mut new_keys,
        &mut [],
    );
    // The receiver encodes step by step, which must sample the same rows.
    let steps = new_macs.chunks_mut(ENCODE_STEP).zip(values.chunks_mut(ENCODE_STEP));
    for (i, (blocks, values)) in steps.enumerate() {
        let secret = CorrelationSlice { blocks: &macs, values: &F::pack_values(secret_values) };
        F::encode_lpn(&matrix, secret, i * ENCODE_STEP, blocks, values);
    }
    for ((key, mac), &value) in new_keys.iter().zip(new_macs).zip(&values) {
        assert_eq!(key ^ mac, F::scale_block(delta, value));
    }
    values
}

fn assert_field_is_consistent<F: Field>() {
    let mut rng = StdRng::seed_from_u64(4);
    let secret: Vec<_> = (0..4000).map(|_| sample_value::<F>(&mut rng)).collect();
    let ones: u32 = encode_correlations::<F>(&secret).iter().map(|&v| v.into().count_ones()).sum();
    assert!((0.45..0.55).contains(&(f64::from(ones) / (8 * ENCODE_STEP * F::BITS) as f64)));

    let block: Block = rng.random();
    let bits: Vec<u8> = (0..F::BITS).map(|j| (j % 3 != 1).into()).collect();
    let terms: Vec<Block> = bits.iter().map(|&bit| block * Block::from(bit)).collect();
    assert_eq!(F::combine_blocks(&terms), F::scale_block(block, F::from_bits(&bits)));
}

/// Compares outputs 512 to 1023 with the sum of `get_term(output_index, term_index)`, which returns an
/// index of the secret and its coefficient. Every backend must thus sample the same matrix.
fn assert_encoding_matches<F: Field>(get_term: impl Fn(usize, usize) -> (usize, F::Value)) {
    let mut rng = StdRng::seed_from_u64(6);
    let secret: Vec<Block> = (0..4000).map(|_| rng.random()).collect();
    let mut expected: Vec<Block> = (0..2 * ENCODE_STEP).map(|_| rng.random()).collect();
    let (mut blocks, first_index) = (expected.clone(), 2 * ENCODE_STEP);
    let keys = CorrelationSlice { blocks: &secret, values: &[] };
    F::encode_lpn(&Cipher::new(KEY), keys, first_index, &mut blocks, &mut []);
    for (output_index, sum) in (first_index..).zip(&mut expected) {
        for (index, coefficient) in (0..10).map(|term_index| get_term(output_index, term_index)) {
            *sum ^= F::scale_block(secret[index], coefficient);
        }
    }
    assert_eq!(blocks, expected);
}

#[test]
fn each_matrix_matches_its_definition() {
    let get_interleaved_term = |output_index: usize, term_index: usize| {
        let word_index = output_index / 4 * 10 + term_index;
        let word =
            (encrypt_reference(KEY, word_index as Block / 4) >> (word_index % 4 * 32)) as u32;
        let column = ((u64::from(word) * 1000) >> 32) as usize;
        let coefficient = if term_index == 0 { 1 } else { word % 256 * 15 / 256 + 1 };
        (4 * column + output_index % 4, coefficient as u8)
    };
    assert_encoding_matches::<Gf2>(|output, term| (get_interleaved_term(output, term).0, 1));
    assert_encoding_matches::<Gf16>(get_interleaved_term);
    assert_encoding_matches::<Gf2x64>(|output_index, term_index| {
        let counter = (output_index / 4 * 10 + term_index) * 4 + output_index % 4;
        let block = encrypt_reference(KEY, counter as Block);
        ((((block >> 96) * 4000) >> 32) as usize, block as u64)
    });
}

/// The secret has one non-zero entry per instance, so each output shows that entry's coefficient.
#[test]
fn each_output_adds_ten_entries_of_its_own_instance() {
    let mut secret = [0; 4000];
    secret[4 * 123 + 2] = 1;
    for values in [encode_correlations::<Gf2>(&secret), encode_correlations::<Gf16>(&secret)] {
        assert!(values.iter().enumerate().all(|(index, &value)| value == 0 || index % 4 == 2));
    }
    let hit_count: usize = (0..200)
        .map(|entry| {
            let mut secret = [0; 4000];
            secret[20 * entry] = 1;
            encode_correlations::<Gf16>(&secret).iter().filter(|&&value| value != 0).count()
        })
        .sum();
    // The mean is 200 entries * 512 rows * 10 terms / 1000 columns = 1024.
    assert!((940..1110).contains(&hit_count), "{hit_count}");
}

#[test]
fn encoding_keeps_correlations_and_mixes_values() {
    assert_field_is_consistent::<Gf2>();
    assert_field_is_consistent::<Gf16>();
    assert_field_is_consistent::<Gf2x64>();
}

/// With coefficients of only 0 and 1, an instance would split into independent bit planes.
#[test]
fn codes_over_extension_fields_mix_the_bit_planes() {
    assert!(encode_correlations::<Gf16>(&[1; 4000]).iter().any(|&value| value > 7));
    assert!(encode_correlations::<Gf2x64>(&[1; 4000]).iter().any(|&value| value >> 63 == 1));
}
