//! Pins the key-derivation labels, their order and the derived values to `known_answers.txt`.
//!
//! Both parties of any other test run the same build, so only these tests detect a protocol change.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use aes::cipher::{BlockCipherDecrypt, KeyInit};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use veilset_blocks::curve::{GroupHash, TagHash};
use veilset_blocks::ecrg::permuted;
use veilset_blocks::equality::EqualityTest;
use veilset_blocks::hashing::{self, CuckooTable, TableLayout};
use veilset_blocks::okvs::Okvs;
use veilset_blocks::oprf::{dh, multipoint};
use veilset_blocks::ot::{BitOt, Correlations, Gf2, OtRole};
use veilset_blocks::permute::{WaksmanNetwork, rows};
use veilset_blocks::pir::store::PirStore;
use veilset_blocks::release::ReleaseKey;
use veilset_blocks::{
    Block, DERIVATION_TARGET, OptimizationGoal, Party, Result, derive_session_cipher, opprf,
    run_pair,
};
use veilset_channel::Channel;

const SESSION_SEED: [u8; 32] = *b"0123456789abcdefghijklmnopqrstuv";

fn get_expected(name: &str) -> &'static str {
    let mut entries = include_str!("known_answers.txt").lines();
    entries
        .find_map(|entry| entry.strip_prefix(name)?.strip_prefix(" = "))
        .unwrap_or_else(|| panic!("known_answers.txt has no entry named {name:?}"))
}

fn assert_known(name: &str, actual: &str) {
    assert_eq!(actual, get_expected(name), "{name}");
}

fn assert_known_bytes<T: bytemuck::Pod>(name: &str, values: &[T]) {
    let bytes: &[u8] = bytemuck::cast_slice(values);
    assert_known(name, &String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))));
}

thread_local! {
    static LABELS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Appends the label of each derivation to the `LABELS` of the calling thread.
struct LabelRecorder;

impl Subscriber for LabelRecorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == DERIVATION_TARGET
    }

    fn event(&self, event: &Event) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "label" {
                LABELS.with_borrow_mut(|labels| labels.push(format!("{value:?}")));
            }
        });
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn install_recorder() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(LabelRecorder).unwrap());
}

/// Runs both roles of a building block and compares each role's labels with the entry `name`.
fn assert_known_labels(name: &str, run_role: impl Fn(&mut Party, OtRole) -> Result<()> + Sync) {
    install_recorder();
    let record_labels = |party: &mut Party, role| {
        LABELS.take();
        run_role(party, role).map(|()| LABELS.take().join(" "))
    };
    let (sender_labels, receiver_labels) = run_pair(
        OptimizationGoal::Time,
        |party| record_labels(party, OtRole::Sender),
        |party| record_labels(party, OtRole::Receiver),
    )
    .unwrap();
    assert_known(name, &sender_labels);
    assert_eq!(receiver_labels, sender_labels, "{name}");
}

#[test]
fn oblivious_transfers_derive_the_known_labels_in_order() {
    assert_known_labels("labels of bit OT", |party, role| {
        BitOt::generate(party, role, 1).map(drop)
    });
    assert_known_labels("labels of silent OT", |party, role| {
        Correlations::<Gf2>::generate(party, role, 400_000).map(drop)
    });
    assert_known_labels("labels of equality", |party, role| {
        EqualityTest::prepare(party, role, 1, 44).map(drop)
    });
    assert_known_labels("labels of Permute+Share", |party, role| match role {
        OtRole::Sender => rows::run_helper(party, WaksmanNetwork::new(2), 1, &mut [0; 2]),
        OtRole::Receiver => {
            rows::run_programmer(party, WaksmanNetwork::new(2), &[1, 0], 1, &mut [0; 2])
        }
    });
}

#[test]
fn oblivious_functions_derive_the_known_labels_in_order() {
    assert_known_labels("labels of OPPRF", |party, role| {
        let layout = TableLayout::new(party, 1, 1);
        if role == OtRole::Sender {
            let (table, targets) = (hashing::build_simple_table(&layout, &[1])?, [0u64; 128]);
            return opprf::program(party, &layout, &table, &targets, 64);
        }
        let table = CuckooTable::new(&layout, &[1], &mut party.rng)?;
        opprf::query::<u64>(party, &layout, &table, 64).map(drop)
    });
    assert_known_labels("labels of multi-point OPRF", |party, role| match role {
        OtRole::Sender => multipoint::evaluate(party, &[1], 1, 1).map(drop),
        OtRole::Receiver => multipoint::query(party, &[1], 1, 1).map(drop),
    });
    assert_known_labels("labels of DH OPRF", |party, role| match role {
        OtRole::Sender => dh::Key::new(party).answer_query(party, 1),
        OtRole::Receiver => dh::Client::new(party).query(party, &[1]).map(drop),
    });
    assert_known_labels("labels of pECRG", |party, role| match role {
        OtRole::Sender => permuted::run_sender(party, &[1u64], 1, &[0]).map(drop),
        OtRole::Receiver => permuted::run_receiver(party, &[1u64], 1).map(drop),
    });
    assert_known_labels("labels of PIR", |party, _| {
        PirStore::new(party, 1, 1, 8);
        Ok(())
    });
}

#[test]
fn public_derivations_have_the_known_values() {
    install_recorder();
    let (mut channel, _peer) = Channel::pair();
    let party = &mut Party::new(&mut channel, SESSION_SEED, OptimizationGoal::Time).unwrap();
    assert_known_bytes("seed of call 1", &party.derive_public_seed("label"));
    assert_known_bytes("seed of call 2", &party.derive_public_seed("label"));
    let mut block = [1];
    party.derive_public_cipher("label").encrypt_blocks(&mut block);
    assert_known_bytes("cipher of call 3", &block);

    let mut point = [[0; 32]];
    GroupHash::new(party).hash_to_points(&[1]).encode(&mut point);
    assert_known_bytes("hash to group", &point);
    assert_known_bytes("hash from group", &[TagHash::new(party).hash_point(&point[0])]);
    assert_known_bytes(
        "cuckoo bins",
        &TableLayout::new(party, 1000, 1000).compute_candidate_bins(&[1, 2]),
    );
    assert_known_bytes("OKVS rows", Okvs::new(party, 1000, 1).hash_to_rows(&mut [1, 2]));
}

#[test]
fn digests_have_the_known_values() {
    install_recorder();
    let (key, bytes) = (derive_session_cipher(&SESSION_SEED, "item digest"), Vec::from_iter(0..40));
    for len in [0, 1, 16, 17, 40] {
        let digests = hashing::compute_digests(&key, 1, |_| &bytes[..len]);
        assert_known_bytes(&format!("digest of {len} bytes"), &digests);
    }
}

#[test]
fn release_cipher_is_counter_mode_under_the_known_key() {
    let mut keystream: [Block; 2] = [0; 2];
    ReleaseKey::from(1).derive_cipher(&SESSION_SEED).decrypt(&mut keystream);
    let key = Block::from_str_radix(get_expected("release cipher key"), 16).unwrap();
    let [first_counter, second_counter] = keystream.map(|block| {
        let mut bytes = block.to_le_bytes().into();
        aes::Aes128::new(&key.to_be_bytes().into()).decrypt_block(&mut bytes);
        Block::from_le_bytes(bytes.into())
    });
    assert_eq!(second_counter, first_counter + 1);
}
