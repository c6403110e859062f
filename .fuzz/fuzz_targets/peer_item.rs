//! Whatever bytes pass for canonical are an item that a file could have held.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, columns, item @ ..] = input else { return };
    let columns = 1 + usize::from(columns % 3);
    let schema = veilset_lists::Schema { kind: veilset_fuzz::kind(*kind), columns };
    if schema.is_canonical(item) {
        veilset_fuzz::assert_fixed_point(schema, item);
    }
});
