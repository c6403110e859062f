//! An envelope decrypts to its items, and a corrupted one to an error or within its announced size.
#![no_main]

use veilset_blocks::Prg;
use veilset_blocks::ot::PadExpander;
use veilset_fuzz::peer::corrupt_bytes;
use veilset_lists::{Items, Kind};

use self::encoding::{EnvelopeShape, SlotPads};

// The first two modules are private to their crate. The others replace their imports from it.
#[allow(dead_code)]
#[path = "../../crates/veilset/src/encoding.rs"]
mod encoding;
#[allow(dead_code)]
#[path = "../../crates/veilset/src/packing.rs"]
mod packing;
mod lengths {
    pub struct LengthSampler;
    impl LengthSampler {
        pub fn pick_length(&self, random: u8) -> usize {
            random.into()
        }
    }
}
mod checkpoint {
    macro_rules! define_state {
        ($definition:item) => {
            $definition
        };
    }
    pub(crate) use define_state;
}
mod error {
    pub use veilset::PeerViolation;
    pub type Result<T, E = veilset::Error> = std::result::Result<T, E>;
}

libfuzzer_sys::fuzz_target!(|input: (u8, [u8; 6], bool, u16, &[u8])| {
    let (packing, lengths, corrupts_heads, offset, mask) = input;
    let kind = [Kind::Text, Kind::Domain, Kind::Url][usize::from(packing % 3)];
    let (width, mut rng) = (kind.width(), Prg::from_key(1));
    let mut items = Items::new(width);
    for length in lengths {
        let bytes = rng.random_values::<u8>(width.max().min(length.into()));
        items.push(&Vec::from_iter(bytes.iter().map(|byte| b'a' + byte % 26)));
    }

    let mean_length = items.as_bytes().len().div_ceil(items.len());
    let shape = EnvelopeShape::new(kind.into(), items.len(), mean_length, false);
    let slots = [0, 1, 2, 3, 4, 5];
    let expander = &PadExpander::from_session_seed(&[2; 32], "fuzz");
    let slot_pads = SlotPads { pads: &rng.random_values(slots.len()), expander };
    let mut envelope = shape.encrypt_items(&items, &slots, slot_pads, &mut rng);
    shape.unmask_heads(&mut envelope.heads, slot_pads);
    assert!(shape.decrypt_slots(&envelope, &slots, slot_pads).unwrap().iter().eq(items.iter()));

    let target = if corrupts_heads { &mut envelope.heads } else { &mut envelope.pool };
    corrupt_bytes(target, offset.into(), mask);
    if let Ok(decrypted) = shape.decrypt_slots(&envelope, &slots, slot_pads) {
        assert!(decrypted.iter().all(|item| item.len() <= width.max()));
        assert!(decrypted.as_bytes().len() <= shape.get_unpacked_bytes(slots.len()));
    }
});
