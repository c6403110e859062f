//! Any byte stream parses into packets and hellos that re-encode unchanged, and form valid runs.
#![no_main]

use veilset::channel::relay::fuzzing::check_packets;

/// A `Hello` packet with the body of a valid request, which the fuzzer would seldom construct.
fn create_hello(client: u8, key_mask: u8, own_index: u8, min_members: u8) -> Vec<u8> {
    let key_numbers = (0..8).filter(|number| key_mask >> number & 1 == 1);
    let keys = Vec::from_iter(key_numbers.flat_map(|number: u8| [number; 32]));
    let encode_field = |bytes: &[u8]| [&(bytes.len() as u16).to_le_bytes(), bytes].concat();
    let topic = [min_members >> 7; 32];
    let fields: [&[u8]; _] = [&[0; 4], b"group", &keys, &topic, &[own_index % 8, min_members % 8]];
    [&[3, client][..], &encode_field(&fields.map(encode_field).concat())].concat()
}

libfuzzer_sys::fuzz_target!(|input: (Vec<[u8; 4]>, u16, &[u8])| {
    let (hellos, read_bytes, packets) = input;
    let hellos = hellos.into_iter().flat_map(|[client, key_mask, own_index, min_members]| {
        create_hello(client, key_mask, own_index, min_members)
    });
    check_packets(&Vec::from_iter(hellos.chain(packets.iter().copied())), read_bytes.into());
});
