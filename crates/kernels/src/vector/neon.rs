//! A vector of four NEON registers. Every `unsafe` block relies on the contract of [`enable`].

use std::arch::aarch64::*;
use std::mem::transmute;

use super::aes_rounds::{AesRegister, HardwareLanes, ROTATE_WORDS};
use super::traits::Lanes;
use crate::gf16::PRODUCT_TABLES;
use crate::{Block, Quad};

/// Calls `function` with the instructions of `Backend::Neon`, which the processor must have.
#[target_feature(enable = "neon,aes")]
pub(crate) fn enable<R>(function: impl FnOnce() -> R) -> R {
    function()
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct NeonVector([uint8x16_t; 4]);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct NeonRegister(uint8x16_t);

impl_pod!(NeonVector);
impl_pod!(NeonRegister);

impl HardwareLanes for NeonVector {
    type Register = NeonRegister;
}

/// Evaluates an expression on all four registers of one or more vectors.
macro_rules! map_registers {
    ($($name:ident = $vector:expr),+ => $result:expr) => {{
        let mut registers = [load_block(&0); 4];
        for (lane, register) in registers.iter_mut().enumerate() {
            $(let $name = $vector.0[lane];)+
            *register = unsafe { $result };
        }
        Self(registers)
    }};
}

#[inline(always)]
fn load_block(block: &Block) -> uint8x16_t {
    unsafe { vld1q_u8(std::ptr::from_ref(block).cast()) }
}

#[inline(always)]
unsafe fn as_words(register: uint8x16_t) -> uint64x2_t {
    unsafe { vreinterpretq_u64_u8(register) }
}

#[inline(always)]
unsafe fn scale_nibbles(register: uint8x16_t, factor: u8) -> uint8x16_t {
    let [low, high] = &PRODUCT_TABLES[usize::from(factor & 15)];
    unsafe {
        veorq_u8(
            vqtbl1q_u8(load_block(low), vandq_u8(register, vdupq_n_u8(15))),
            vqtbl1q_u8(load_block(high), vshrq_n_u8::<4>(register)),
        )
    }
}

#[inline(always)]
unsafe fn mul_carryless<const HALF: i32>(a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
    unsafe {
        let (a, b) = (vgetq_lane_u64::<HALF>(as_words(a)), vgetq_lane_u64::<0>(as_words(b)));
        vreinterpretq_u8_p128(vmull_p64(a, b))
    }
}

impl Lanes for NeonVector {
    #[inline(always)]
    fn load(quad: &Quad) -> Self {
        Self::gather(quad.each_ref())
    }

    #[inline(always)]
    fn gather([a, b, c, d]: [&Block; 4]) -> Self {
        Self([load_block(a), load_block(b), load_block(c), load_block(d)])
    }

    #[inline(always)]
    fn splat(block: Block) -> Self {
        Self([load_block(&block); 4])
    }

    #[inline(always)]
    fn store(self) -> Quad {
        unsafe { transmute(self.0) }
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        map_registers!(a = self, b = other => veorq_u8(a, b))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        map_registers!(a = self, b = other => vandq_u8(a, b))
    }

    #[inline(always)]
    fn add_words(self, other: Self) -> Self {
        map_registers!(a = self, b = other => vreinterpretq_u8_u64(vaddq_u64(as_words(a), as_words(b))))
    }

    #[inline(always)]
    fn apply_sigma(self) -> Self {
        let high_mask = load_block(&(Block::MAX << 64));
        map_registers!(a = self => veorq_u8(vextq_u8::<8>(a, a), vandq_u8(a, high_mask)))
    }

    #[inline(always)]
    fn scale_nibbles(self, factor: u8) -> Self {
        map_registers!(a = self => scale_nibbles(a, factor))
    }

    #[inline(always)]
    fn mul_carryless(self, other: Self) -> [Self; 2] {
        [
            map_registers!(a = self, b = other => mul_carryless::<0>(a, b)),
            map_registers!(a = self, b = other => mul_carryless::<1>(a, b)),
        ]
    }

    #[inline(always)]
    fn unpack_low_halves(self, other: Self) -> Self {
        map_registers!(a = self, b = other => vreinterpretq_u8_u64(vzip1q_u64(as_words(a), as_words(b))))
    }
}

impl AesRegister for NeonRegister {
    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(unsafe { veorq_u8(self.0, other.0) })
    }

    /// AESE adds the round key before the S-box, whereas AES-NI adds it after MixColumns.
    #[inline(always)]
    fn apply_round(self, round_key: Self, round: usize) -> Self {
        match round {
            10 => self.xor(round_key),
            9 => Self(unsafe { vaeseq_u8(self.0, round_key.0) }),
            _ => Self(unsafe { vaesmcq_u8(vaeseq_u8(self.0, round_key.0)) }),
        }
    }

    #[inline(always)]
    fn substitute_words(self, round_constant: u8) -> Self {
        unsafe {
            let rotated = vqtbl1q_u8(self.0, vld1q_u8(ROTATE_WORDS.as_ptr()));
            let constants = vreinterpretq_u8_u32(vdupq_n_u32(round_constant.into()));
            Self(veorq_u8(vaeseq_u8(rotated, vdupq_n_u8(0)), constants))
        }
    }

    #[inline(always)]
    fn transpose_words(rows: [Self; 4]) -> [Self; 4] {
        unsafe {
            let [a, b, c, d] = transmute::<[Self; 4], [uint32x4_t; 4]>(rows);
            let (ac, bd) = (vzipq_u32(a, c), vzipq_u32(b, d));
            transmute([vzipq_u32(ac.0, bd.0), vzipq_u32(ac.1, bd.1)])
        }
    }
}
