//! Any stream of bytes gives the messages that a reference parser finds, and then an error.
#![no_main]

use std::io::{Cursor, sink};

use veilset::channel::Channel;

const FULL_PAYLOAD: usize = (64 << 10) - 4;

fn parse_messages(mut stream: &[u8]) -> Vec<Vec<u8>> {
    let (mut messages, mut message) = (Vec::new(), Vec::new());
    while let Some(&[low, middle, high, kind]) = stream.split_off(..4) {
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        match (kind, length, stream.split_off(..length)) {
            (1, FULL_PAYLOAD, Some(part)) => message.extend(part),
            (2, ..=FULL_PAYLOAD, Some(last)) => {
                messages.push([&std::mem::take(&mut message), last].concat());
            }
            (3, 0, _) => {}
            _ => break,
        }
    }
    messages
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The fuzzer would seldom build a full frame by itself.
    let [parts, rest @ ..] = input else { return };
    let part = [&[0xfc, 0xff, 0, 1][..], &[*parts; FULL_PAYLOAD]].concat();
    let stream = [&part.repeat(usize::from(parts % 3)), rest].concat();

    let mut channel = Channel::from_stream(Cursor::new(stream.clone()), sink(), || ()).unwrap();
    let received = std::iter::from_fn(|| channel.recv_at_most(stream.len()).ok());
    assert_eq!(Vec::from_iter(received), parse_messages(&stream));
});
