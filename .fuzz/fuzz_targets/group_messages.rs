//! A group's run, with some messages of one member corrupted, gives errors or valid items.
#![no_main]

use veilset_fuzz::group::{Fault, HANDSHAKE_MESSAGES, run_group};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[kind, flags, sender, spared_recipients, first, count, low, high, ref mask @ ..] = input
    else {
        return;
    };
    let first = HANDSHAKE_MESSAGES + usize::from(first % 128);
    let fault = Fault {
        sender,
        spared_recipients,
        message_indices: first..=first + usize::from(count),
        disconnect_index: usize::MAX,
        length_change: 0,
        offset: u16::from_le_bytes([low, high]),
        mask: mask.to_vec(),
    };
    run_group([kind, flags], fault);
});
