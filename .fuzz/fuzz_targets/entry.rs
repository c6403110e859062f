//! Each kind's parser gives fixed points or an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let kind = veilset_fuzz::kind(input.0);
    if let Ok(items) = kind.parse(input.1) {
        items.iter().for_each(|item| veilset_fuzz::assert_fixed_point(kind.into(), item));
    }
});
