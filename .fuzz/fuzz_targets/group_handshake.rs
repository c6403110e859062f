//! A member with any settings, parameters and nonce, which then disconnects, causes an error.
#![no_main]

use veilset_fuzz::group::{Fault, HANDSHAKE_MESSAGES, run_group};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[kind, flags, sender, spared_recipients, index, length_change, offset, ref mask @ ..] =
        input
    else {
        return;
    };
    let index = usize::from(index) % HANDSHAKE_MESSAGES;
    let fault = Fault {
        sender,
        spared_recipients,
        message_indices: index..=index,
        disconnect_index: HANDSHAKE_MESSAGES,
        length_change: length_change.cast_signed(),
        offset: offset.into(),
        mask: mask.to_vec(),
    };
    run_group([kind, flags], fault);
});
