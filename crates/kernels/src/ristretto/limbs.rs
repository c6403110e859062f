//! Unrolling over the limbs of a field element.

/// Builds five limbs from one expression. A closure would not inherit the target features.
macro_rules! map_limbs {
    (|$i:ident| $limb:expr) => {
        map_limbs!(|$i| $limb, 0 1 2 3 4)
    };
    (|$i:ident| $limb:expr, $($index:literal)+) => {
        [$({ let $i: usize = $index; $limb }),+]
    };
}
