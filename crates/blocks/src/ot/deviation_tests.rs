//! A deviating peer for each check on correlations. Each deviation passes in the semi-honest mode,
//! which is the same code without the checks, and fails its check in the malicious mode.

use veilset_channel::{Channel, Direction, InterceptAction};

use super::{CorrelationField, Correlations, Gf2, Gf2x64, OtRole};
use crate::correlation::softspoken::{GROUP_COUNT, TREE_DEPTH};
use crate::{Block, InvalidMessage, OptimizationGoal, Party, Result, Security};

const SEED_TREE_BYTES: usize = GROUP_COUNT * (TREE_DEPTH - 1) * size_of::<Block>();

/// The corrections for up to 512 OTs, which are 64 bytes for each group after the first.
const CORRECTION_BYTES: usize = 64 * (GROUP_COUNT - 1);

/// A party's correlations and its delta.
type Share<F> = Result<(Correlations<F>, Block)>;

/// Generates `count` correlations, while `deviate` edits the messages of `deviating_role`.
/// Returns the sender's share and the receiver's.
fn run_deviation<F: CorrelationField>(
    security: Security,
    count: usize,
    deviating_role: OtRole,
    mut deviate: impl FnMut(&mut [u8]) + Send + 'static,
) -> [Share<F>; 2] {
    let (sender, receiver) = Channel::pair_with_interceptor(move |direction, message| {
        if (direction == Direction::FirstToSecond) == (deviating_role == OtRole::Sender) {
            deviate(message);
        }
        InterceptAction::Deliver
    });
    let run_party = move |mut channel: Channel, role| -> Share<F> {
        let mut party = Party::new(&mut channel, [1; 32], OptimizationGoal::Time)?;
        party.security = security;
        Ok((Correlations::generate(&mut party, role, count)?, party.delta()))
    };
    let threads = [(sender, OtRole::Sender), (receiver, OtRole::Receiver)]
        .map(|(channel, role)| std::thread::spawn(move || run_party(channel, role)));
    threads.map(|thread| thread.join().unwrap())
}

/// Returns by how much each MAC differs from key + value * delta, and delta.
fn compute_errors<F: CorrelationField>(shares: [Share<F>; 2]) -> (Vec<Block>, Block) {
    let [(keys, delta), (macs, _)] = shares.map(Result::unwrap);
    let triples = keys.blocks.iter().zip(&*macs.blocks).zip(&*macs.values);
    let errors = triples.map(|((key, mac), &value)| key ^ mac ^ F::scale_block(delta, value));
    (errors.collect(), delta)
}

fn assert_rejected<F: CorrelationField>(share: &Share<F>, expected: InvalidMessage) {
    assert_eq!(share.as_ref().err(), Some(&expected.into()));
}

#[test]
fn honest_parties_pass_every_check() {
    for count in [1, 448, 449, 5000, 5_000_000] {
        let shares = run_deviation::<Gf2>(Security::Malicious, count, OtRole::Sender, |_| {});
        assert_eq!(compute_errors(shares).0, vec![0; count]);
    }
    let shares = run_deviation::<Gf2x64>(Security::Malicious, 1_300_000, OtRole::Sender, |_| {});
    assert!(compute_errors(shares).0.iter().all(|&error| error == 0));
}

#[test]
fn an_inconsistent_seed_tree_corrupts_keys_unless_it_is_checked() {
    let run = |security| {
        run_deviation::<Gf2>(security, 100, OtRole::Receiver, |message| {
            if message.len() == SEED_TREE_BYTES {
                message[0] ^= 1;
            }
        })
    };
    assert!(compute_errors(run(Security::SemiHonest)).0.iter().any(|&error| error != 0));
    assert_rejected(&run(Security::Malicious)[0], InvalidMessage::SeedCheckFailed);
}

/// Flipping the choice of OT g in group g alone adds byte g of delta to its key. Any hash of that
/// key then gives the byte away after 256 trials.
#[test]
fn inconsistent_choices_isolate_bytes_of_delta_unless_they_are_checked() {
    let run = |security| {
        run_deviation::<Gf2>(security, 100, OtRole::Receiver, |message| {
            if message.len() == CORRECTION_BYTES {
                for group in 1..GROUP_COUNT {
                    message[64 * (group - 1) + group / 8] ^= 1 << (group % 8);
                }
            }
        })
    };
    let (errors, delta) = compute_errors(run(Security::SemiHonest));
    assert!((1..GROUP_COUNT).all(|group| errors[group] == delta & 0xff << (8 * group)));
    assert_rejected(&run(Security::Malicious)[0], InvalidMessage::ExtensionCheckFailed);
}

/// Adds 1 to the last block of the sender's first message of `message_bytes`, which belongs to the
/// last level of one tree.
fn corrupt_last_tree<F: CorrelationField>(
    security: Security,
    count: usize,
    message_bytes: usize,
) -> [Share<F>; 2] {
    run_deviation(security, count, OtRole::Sender, move |message| {
        if message.len() == message_bytes {
            message[message_bytes - size_of::<Block>()] ^= 1;
        }
    })
}

/// The errors lie at the receiver's secret noise position, which its later results would reveal.
#[test]
fn an_inconsistent_noise_tree_marks_the_noise_position_unless_it_is_checked() {
    const CHUNK_COUNT: usize = 200;
    let (count, bytes_per_level) = (CHUNK_COUNT << 11, CHUNK_COUNT * 4 * size_of::<Block>());
    let count_errors = |errors: Vec<Block>| errors.iter().filter(|&&error| error != 0).count();

    let run = |security| corrupt_last_tree::<Gf2>(security, count, 8 * bytes_per_level);
    assert_eq!(count_errors(compute_errors(run(Security::SemiHonest)).0), 2);
    assert_rejected(&run(Security::Malicious)[1], InvalidMessage::NoiseCheckFailed);

    let run = |security| corrupt_last_tree::<Gf2x64>(security, count, 9 * bytes_per_level);
    assert_eq!(count_errors(compute_errors(run(Security::SemiHonest)).0), 1);
    assert_rejected(&run(Security::Malicious)[1], InvalidMessage::NoiseCheckFailed);
}
