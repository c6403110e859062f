//! Loop unrolling that does not depend on the optimization level.

/// Repeats `$body` with `$index` as each of the listed values. Arrays of vectors stay in registers
/// only if every index is a constant.
macro_rules! unroll {
    ($index:ident in [$($value:literal)+] $body:block) => {
        $({
            let $index: usize = $value;
            $body
        })+
    };
}
pub(crate) use unroll;
