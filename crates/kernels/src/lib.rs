//! Batch arithmetic for Veilset, with SIMD implementations that are selected at run time.

mod allocator;
mod batch;
pub mod blake3;
mod buffer;
mod cipher;
pub mod cpu;
pub mod field;
mod gf16;
mod hash;
pub mod ntt;
mod pages;
pub mod ristretto;
pub mod transpose;
mod vector;

pub use allocator::HugePageAllocator;
pub use buffer::Buffer;
pub use cipher::Cipher;
pub use hash::TweakableHash;
pub use pages::with_buffer_pool;
pub use vector::run_vectorized;

/// A 128-bit value: an AES block, a key or a MAC.
pub type Block = u128;

/// Four blocks, which the kernels process as the lanes of one vector.
pub type Quad = [Block; 4];
