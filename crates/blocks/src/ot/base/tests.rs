use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::kem::{DecapsulationKey, EncapsulationKey, ML_KEM_768};
use veilset_channel::{Channel, InterceptAction};
use veilset_kernels::ristretto::{EncodedPoint, Points};

use super::kem_vector::{COEFFICIENT_COUNT, KemVector, MODULUS, UniformBlocks};
use super::*;
use crate::{InvalidMessage, OptimizationGoal, Prg, run_pair};

const SESSION_SEED: [u8; 32] = [7; 32];
const HASH: OtHash = OtHash([9; 32]);
const KEM_REQUEST_BYTES: usize = BASE_OT_COUNT * size_of::<kem::Request>();
const KEM_RESPONSE_BYTES: usize = BASE_OT_COUNT * size_of::<kem::Response>();

/// Both parties' results, and all messages.
type PairOutcome<A, B> = (Result<A>, Result<B>, Vec<Vec<u8>>);

/// Runs two parties whose messages pass through `change`.
fn run_intercepted<A: Send, B: Send>(
    mut change: impl FnMut(&mut Vec<u8>) + Send + 'static,
    first: impl FnOnce(&mut Party) -> Result<A> + Send,
    second: impl FnOnce(&mut Party) -> Result<B> + Send,
) -> PairOutcome<A, B> {
    fn run_party<T>(mut channel: Channel, run: impl FnOnce(&mut Party) -> Result<T>) -> Result<T> {
        run(&mut Party::new(&mut channel, SESSION_SEED, OptimizationGoal::Time)?)
    }
    let messages = Arc::new(Mutex::new(Vec::new()));
    let log = messages.clone();
    let (left, right) = Channel::pair_with_interceptor(move |_, message| {
        change(message);
        log.lock().unwrap().push(message.clone());
        InterceptAction::Deliver
    });
    let (first, second) = std::thread::scope(|scope| {
        let second = scope.spawn(|| run_party(right, second));
        (run_party(left, first), second.join().unwrap())
    });
    (first, second, std::mem::take(&mut messages.lock().unwrap()))
}

/// Runs one batch for each element of `is_first_sender`, after `configure` with each party's index.
/// Checks the correlations, and returns the keys and the messages.
fn run_batches(
    is_first_sender: &[bool],
    configure: impl Fn(&mut Party, usize) + Sync,
) -> (Vec<Block>, Vec<Vec<u8>>) {
    let get_inputs = |batch: usize| Prg::from_key(batch as Block).random_value::<[Block; 2]>();
    let run_party = |party: &mut Party, index: usize| -> Result<Vec<_>> {
        configure(party, index);
        let run_batch = |(batch, &is_first_sender)| match is_first_sender == (index == 0) {
            true => run_sender(party, get_inputs(batch)[0]),
            false => run_receiver(party, get_inputs(batch)[1]),
        };
        is_first_sender.iter().enumerate().map(run_batch).collect()
    };
    let (first, second, messages) =
        run_intercepted(|_| {}, |party| run_party(party, 0), |party| run_party(party, 1));
    let (first, second) = (first.unwrap(), second.unwrap());
    for batch in 0..is_first_sender.len() {
        let [offset, choices] = get_inputs(batch);
        for i in 0..BASE_OT_COUNT {
            assert_eq!(first[batch][i] ^ second[batch][i], offset * (choices >> i & 1));
        }
    }
    (first.iter().flat_map(|keys| keys.iter().copied()).collect(), messages)
}

fn count_messages_of_len(messages: &[Vec<u8>], len: usize) -> usize {
    messages.iter().filter(|message| message.len() == len).count()
}

fn are_distinct(blocks: &[Block]) -> bool {
    HashSet::<&Block>::from_iter(blocks).len() == blocks.len()
}

#[test]
fn only_the_first_batch_uses_public_keys_between_semi_honest_parties() {
    for is_hybrid in [false, true] {
        let (keys, messages) =
            run_batches(&[true, false, true, false], |party, _| party.post_quantum = is_hybrid);
        assert!(are_distinct(&keys));
        assert_eq!(count_messages_of_len(&messages, size_of::<EncodedPoint>()), 1);
        assert_eq!(count_messages_of_len(&messages, KEM_REQUEST_BYTES), usize::from(is_hybrid));
    }
}

#[test]
fn every_batch_uses_public_keys_against_a_malicious_peer() {
    let configure = |party: &mut Party, _| {
        (party.security, party.post_quantum) = (Security::Malicious, true);
        assert!(generate_root_ots(party, OtRole::Sender).unwrap().is_none());
    };
    let (_, messages) = run_batches(&[true, false, true], configure);
    assert_eq!(count_messages_of_len(&messages, KEM_REQUEST_BYTES), 3);
}

#[test]
fn the_hybrid_adds_the_bytes_that_the_planner_expects() {
    let [curve_bytes, hybrid_bytes] = [false, true].map(|is_hybrid| {
        run_batches(&[true], |party, _| party.post_quantum = is_hybrid).1.concat().len()
    });
    assert_eq!(hybrid_bytes - curve_bytes, HYBRID_EXTRA_BYTES);
}

/// A repeated release has the same seed and the same root OTs.
#[test]
fn runs_with_one_seed_derive_unrelated_keys_from_stored_root_ots() {
    let generate = |party: &mut Party, role| Ok(generate_root_ots(party, role)?.unwrap());
    let roots = run_pair(
        OptimizationGoal::Time,
        |party| generate(party, OtRole::Sender),
        |party| generate(party, OtRole::Receiver),
    );
    let stored = <[RootOts; 2]>::from(roots.unwrap()).map(|root| root.expose_secret());
    assert!(RootOts::from_bytes(&stored[0][16..]).is_none());
    let configure = |party: &mut Party, index: usize| {
        party.root_ots = RootOts::from_bytes(&stored[index]);
    };
    let mut blocks = Vec::new();
    for _ in 0..2 {
        let (keys, messages) = run_batches(&[true, false], configure);
        assert_eq!(count_messages_of_len(&messages, size_of::<EncodedPoint>()), 0);
        blocks.extend(keys);
        blocks.extend(bytemuck::pod_collect_to_vec::<u8, Block>(&messages.concat()));
    }
    assert!(are_distinct(&blocks));
}

fn run_hybrid(
    change: impl FnMut(&mut Vec<u8>) + Send + 'static,
    choices: Block,
) -> PairOutcome<Buffer<[Block; 2]>, Buffer<Block>> {
    run_intercepted(
        change,
        |party| hybrid::run_sender(party, HASH),
        |party| hybrid::run_receiver(party, HASH, choices),
    )
}

fn count_equal_pads(pairs: &[[Block; 2]], pads: &[Block], slot: usize) -> usize {
    pairs.iter().zip(pads).filter(|(pair, pad)| pair[slot] == **pad).count()
}

/// Each change leaves a valid message. In the ML-KEM response, it is in the first slot only, which
/// about half of the receiver's OTs do not decapsulate: their pads differ through the hash alone.
#[test]
fn a_pad_depends_on_every_message_of_the_three_ots() {
    let (pairs, pads, messages) = run_hybrid(|_| {}, 0);
    let (pairs, pads) = (pairs.unwrap(), pads.unwrap());
    assert_eq!([0, 1].map(|slot| count_equal_pads(&pairs, &pads, slot)), [BASE_OT_COUNT, 0]);
    assert_eq!(messages.len(), 7);

    let correction_bytes = BASE_OT_COUNT * size_of::<Block>();
    for len in messages.iter().map(Vec::len).filter(|&len| len != correction_bytes) {
        let change = move |message: &mut Vec<u8>| match message.len() {
            actual if actual != len => {}
            KEM_REQUEST_BYTES => bytemuck::cast_slice_mut::<u8, kem::Request>(message)
                .iter_mut()
                .for_each(|request| request.rho[0] ^= 1),
            KEM_RESPONSE_BYTES => bytemuck::cast_slice_mut::<u8, kem::Response>(message)
                .iter_mut()
                .for_each(|response| response[0][0] ^= 1),
            _ => {
                let points = message.as_chunks_mut().0;
                Points::decode(points).unwrap().encode_doubled(points);
            }
        };
        let (pairs, pads, _) = run_hybrid(change, 0);
        assert_eq!(count_equal_pads(&pairs.unwrap(), &pads.unwrap(), 0), 0, "message of {len}");
    }
}

/// McQuoid, Rosulek and Roy's attack on batches: a receiver repeats one request.
#[test]
fn repeated_requests_give_unrelated_pads() {
    let repeat_first_request = |message: &mut Vec<u8>| {
        if message.len() == BASE_OT_COUNT * 2 * size_of::<EncodedPoint>() {
            *message = message[..size_of::<EncodedPoint>()].repeat(2 * BASE_OT_COUNT);
        }
    };
    let (pairs, ..) = run_intercepted(
        repeat_first_request,
        |party| curve::run_sender(party, HASH),
        |party| curve::Receiver::send_requests(party, HASH, 0)?.receive_pads(party),
    );
    assert!(are_distinct(pairs.unwrap().as_flattened()));
}

#[test]
fn invalid_points_and_unreduced_keys_are_rejected() {
    let (.., messages) = run_hybrid(|_| {}, 0);
    let unchecked_lens = [KEM_RESPONSE_BYTES, BASE_OT_COUNT * size_of::<Block>()];
    for len in messages.iter().map(Vec::len).filter(|len| !unchecked_lens.contains(len)) {
        let (change, expected): (fn(&mut [u8]), _) = match len {
            KEM_REQUEST_BYTES => (
                |message| message[..2].copy_from_slice(&MODULUS.to_le_bytes()),
                InvalidMessage::UnreducedCoefficient { modulus: MODULUS.into() },
            ),
            _ => (|message| message[..32].fill(0xff), InvalidMessage::InvalidPoint),
        };
        let change_message = move |message: &mut Vec<u8>| {
            if message.len() == len {
                change(message);
            }
        };
        let (pairs, pads, _) = run_hybrid(change_message, 0);
        assert!([pairs.err(), pads.err()].contains(&Some(expected.into())), "message of {len}");
    }
}

/// Pearson's statistic of `values` against the uniform distribution modulo 3329, in standard
/// deviations from its mean. A uniform sample exceeds 7 less than once in 2^32.
fn compute_deviation(values: impl Iterator<Item = u16>) -> f64 {
    let mut counts = vec![0.0; MODULUS.into()];
    values.for_each(|value| counts[usize::from(value)] += 1.0);
    let (expected, degrees) =
        (counts.iter().sum::<f64>() / f64::from(MODULUS), f64::from(MODULUS - 1));
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    ((statistic - degrees) / (2.0 * degrees).sqrt()).abs()
}

/// The sender sees two halves and two keys. Each must be uniform for either choice.
#[test]
fn the_real_and_the_sampled_ml_kem_keys_have_one_distribution() {
    for choices in [0, Block::MAX] {
        let (requests, ..) = run_intercepted(
            |_| {},
            |party| party.recv::<kem::Request>(BASE_OT_COUNT),
            |party| kem::Receiver::send_requests(party, HASH, choices),
        );
        let requests = requests.unwrap();
        let derive_key = |i: usize, slot| requests[i].derive_public_key(HASH, i, slot).t;
        let views: [&dyn Fn(usize) -> KemVector; 5] = [
            &|i| requests[i].halves[0],
            &|i| requests[i].halves[1],
            &|i| derive_key(i, 0),
            &|i| derive_key(i, 1),
            &|i| derive_key(i, 0).subtract_vector(&derive_key(i, 1)),
        ];
        for (view_index, get_vector) in views.into_iter().enumerate() {
            let vectors = Vec::from_iter((0..BASE_OT_COUNT).map(get_vector));
            let deviation =
                compute_deviation(vectors.iter().flat_map(KemVector::iterate_coefficients));
            assert!(deviation < 7.0, "view {view_index}: {deviation} standard deviations");
        }
    }
}

/// The test above has the power to detect the usual shortcut: 12 random bits, reduced.
#[test]
fn the_statistic_detects_a_biased_sampler() {
    let values = Prg::from_key(1).random_values::<u16>(BASE_OT_COUNT * COEFFICIENT_COUNT);
    assert!(compute_deviation(values.iter().map(|value| value % 4096 % MODULUS)) > 50.0);
}

#[test]
fn vectors_add_and_subtract_modulo_3329() {
    let mut blocks: [UniformBlocks; 2] = Prg::from_key(2).random_value();
    for (i, extremes) in [[0, 0], [0, !0], [!0, 0], [!0, !0]].into_iter().enumerate() {
        [blocks[0][i], blocks[1][i]] = extremes;
    }
    let [a, b] = blocks.each_ref().map(KemVector::from_uniform);
    assert!(a.iterate_coefficients().skip(7).take(2).eq([0, 3328]));
    let pairs = || a.iterate_coefficients().zip(b.iterate_coefficients());
    assert!(a.add_vector(&b).iterate_coefficients().eq(pairs().map(|(a, b)| (a + b) % 3329)));
    let differences = pairs().map(|(a, b)| (a + 3329 - b) % 3329);
    assert!(a.subtract_vector(&b).iterate_coefficients().eq(differences));
}

/// The three expected values are the FIPS 140-3 self-test of ML-KEM-768 in Go 1.27
/// (`crypto/internal/fips140/mlkem/cast.go`), for d, z and m that count from 0x01 to 0x60. The
/// library takes no seed, so `ml_kem_768.hex` has the key and the ciphertext for those inputs.
#[test]
fn ml_kem_gives_the_published_values() {
    let decode = |text: &str| base16ct::lower::decode_vec(text.replace(['\r', '\n'], "")).unwrap();
    let inputs = decode(include_str!("ml_kem_768.hex"));
    let (key_bytes, ciphertext) = inputs.split_at(2400);
    let key_digest = "a1324a71f57e2685377e4f7de2d1f058538e087ee39b482b3dbf96f9f769c785";
    assert_eq!(digest(&SHA256, key_bytes).as_ref(), decode(key_digest));

    let secret_key = DecapsulationKey::new(&ML_KEM_768, key_bytes).unwrap();
    let decapsulate =
        |bytes: &[u8]| secret_key.decapsulate(bytes.into()).unwrap().as_ref().to_vec();
    // Decapsulation encrypts again and compares, so this also pins the encryption.
    let shared_secret = "5501fc523b745f41762a188de44a59b920f430146204ee4e793732396df7aa48";
    assert_eq!(decapsulate(ciphertext), decode(shared_secret));
    let rejection = "01a1033a2e6833807fd39180be3b4f0a1f6f505167569d0e5e5e1fdb52a910ec";
    assert_eq!(decapsulate(&[0; 1088]), decode(rejection));

    let public_key = EncapsulationKey::new(&ML_KEM_768, &key_bytes[1152..][..1184]).unwrap();
    let (ciphertext, secret) = public_key.encapsulate().unwrap();
    assert_eq!(decapsulate(ciphertext.as_ref()), secret.as_ref());
}
