//! A set of tags contains each encoded tag, and a corrupted one causes no panic.
#![no_main]

use veilset_blocks::{Prg, bits, tags::TagSetCodec};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u16, &[u8])| {
    let (count, queries_log, offset, mask) = input;
    let (codec, mut rng) =
        (TagSetCodec::new(count.into(), 1 << (queries_log % 40)), Prg::from_key(1));
    let tags = rng.random_values(count.into());
    let mut encoded = codec.encode(&tags, &mut rng);
    assert_eq!(
        bits::iter_ones(&codec.test_membership(&encoded, &tags).unwrap(), 256).count(),
        tags.len()
    );

    veilset_fuzz::peer::corrupt_bytes(encoded.as_bytes_mut(), offset.into(), mask);
    for queries in [tags, rng.random_values(100)] {
        codec.test_membership(&encoded, &queries).ok();
    }
});
