//! Pins the handshake's messages and the seeds that derive from them. Both parties of any other
//! test run one build, so no other test detects a change to these.

use veilset::{Job, Operation, Options, Recipient};

use crate::support::*;

#[test]
fn the_handshake_has_the_known_keys_and_layout() {
    let set = create_numbered_set(0..3);
    let options = Options { pad_to: Some(5), memory: Some(1 << 28), ..Options::new(Recipient::Me) };
    let [messages, _] = record_messages(&create_jobs(Operation::Union, [&set, &set], &options)).1;
    let hello = concat!(
        r#"{"settings":{"--kind":"md5","--protocol":"auto","--subdomains":"off","#,
        r#""the normalisation version":"1","the number of key columns":"1","#,
        r#""the operation":"union","the wire version":"2"},"result":"me","has_values":false}"#
    );
    assert_eq!(String::from_utf8_lossy(&messages[0]), hello);
    // Items, mean length, labels, bits a second, memory and flags, and then the nonce.
    let numbers = [5, 16, 16, 1_000_000_000, 1 << 28, 0].map(u64::to_le_bytes);
    assert_eq!((&messages[1][..48], messages[1].len()), (numbers.as_flattened(), 80));
}

#[test]
fn the_run_seed_and_the_attempt_seed_have_the_known_derivations() {
    let set = create_numbered_set(0..3);
    let options =
        Options { pad_to: Some(70_000), memory: Some(64 << 20), ..Options::new(Recipient::Me) };
    let jobs = [
        Job::new(Operation::Count, &set, options).unwrap(),
        Job::new(Operation::Count, &set, Options::new(Recipient::Peer)).unwrap(),
    ];
    let [receiver, sender] = record_messages(&jobs).1;
    assert_eq!(count_handshake_messages(&receiver), 3);
    let run_seed =
        blake3::derive_key("veilset v1 run seed", &[&sender[1][..], &receiver[1]].concat());
    // A request to reconcile, the attempts, a request for task 0 and a nonce follow the handshake.
    assert_eq!(receiver[5], [&b"\0shards\0"[..], &run_seed, &[0; 8]].concat());
    let (low, high) = ((&receiver[6]).min(&sender[6]), (&receiver[6]).max(&sender[6]));
    let attempt = blake3::derive_key(
        "veilset v1 attempt seed",
        &[&run_seed[..], &[0; 8], low, high].concat(),
    );
    assert!(receiver.iter().any(|message| message.starts_with(&attempt)));
}
