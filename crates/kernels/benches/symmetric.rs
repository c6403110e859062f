//! Prints the best time per output of each symmetric kernel. `VEILSET_BACKEND` selects a backend.
//!
//! `scripts/test-arm --count` uses two other forms: `--list` prints each kernel with its number of
//! outputs per call, and `KERNEL CALL_COUNT` only calls one kernel.

use std::hint::black_box;
use std::time::Instant;

use veilset_kernels::field::{CorrelationSlice, Field, Gf2, Gf2x64, Gf16};
use veilset_kernels::{Block, Buffer, Cipher, TweakableHash};

/// The depth of a tree in the smallest LPN parameter set.
const DEPTH: usize = 9;

/// The number of outputs of each call: the leaves of four trees.
const OUTPUT_COUNT: usize = 4 << DEPTH;

/// A function of the call's index and of [`OUTPUT_COUNT`] blocks.
type Kernel = Box<dyn FnMut(usize, &mut [Block])>;

/// The name of each kernel, and the function that sets it up.
type NamedKernel = (&'static str, fn() -> Kernel);

const KERNELS: [NamedKernel; 13] = [
    ("keystream", || {
        let cipher = Cipher::new(1);
        Box::new(move |_, blocks| cipher.fill_keystream(0, blocks))
    }),
    ("hash", || Box::new(|call, blocks| create_hash().hash_blocks(call as u64, blocks))),
    ("trees", || Box::new(expand_trees)),
    ("bit-ot-sender", || create_ot_kernel(TweakableHash::hash_bit_ots::<2>)),
    ("bit-ot-receiver", || create_ot_kernel(TweakableHash::hash_bit_ots::<1>)),
    ("table-ot-sender", || create_ot_kernel(TweakableHash::hash_table_ots::<16>)),
    ("table-ot-receiver", || create_ot_kernel(TweakableHash::hash_table_ots::<1>)),
    ("lpn-gf2-sender", || create_lpn_kernel::<Gf2>(512 << DEPTH, false)),
    ("lpn-gf2-receiver", || create_lpn_kernel::<Gf2>(512 << DEPTH, true)),
    ("lpn-gf16-sender", || create_lpn_kernel::<Gf16>(576 << DEPTH, false)),
    ("lpn-gf16-receiver", || create_lpn_kernel::<Gf16>(576 << DEPTH, true)),
    ("lpn-gf2x64-sender", || create_lpn_kernel::<Gf2x64>(128 << DEPTH, false)),
    ("lpn-gf2x64-receiver", || create_lpn_kernel::<Gf2x64>(128 << DEPTH, true)),
];

fn create_hash() -> TweakableHash {
    TweakableHash::new(black_box(1))
}

fn expand_trees(call: usize, leaves: &mut [Block]) {
    for level in 1..DEPTH {
        let (left, right) = leaves.as_chunks_mut().0[..2 << level].split_at_mut(1 << level);
        black_box(create_hash().expand_tree_level(DEPTH * call + level, left, right));
    }
}

fn create_ot_kernel<const N: usize>(
    hash_word: impl Fn(&TweakableHash, usize, &[Block; 64], &[Block; N]) -> [u64; N] + 'static,
) -> Kernel {
    Box::new(move |_, blocks| {
        for (word_index, word) in blocks.as_chunks().0.iter().enumerate() {
            black_box(hash_word(&create_hash(), word_index, word, black_box(&[0; N])));
        }
    })
}

fn create_lpn_kernel<F: Field>(secret_len: usize, is_receiver: bool) -> Kernel {
    let (matrix, mut secret_blocks) = (Cipher::new(1), Buffer::zeroed(secret_len));
    // Pages that are never written would all be the system's one page of zeros.
    secret_blocks.iter_mut().step_by(256).for_each(|block| *block = 1);
    let secret_values = F::pack_values(&Buffer::zeroed(secret_len));
    let mut values = Buffer::zeroed(if is_receiver { OUTPUT_COUNT } else { 0 });
    Box::new(move |call, blocks| {
        let secret = CorrelationSlice { blocks: &secret_blocks, values: &secret_values };
        F::encode_lpn(&matrix, secret, call * OUTPUT_COUNT, blocks, &mut values);
    })
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut blocks = Buffer::zeroed(OUTPUT_COUNT);
    for (name, create_kernel) in KERNELS {
        match &arguments[..] {
            [option] if option == "--list" => println!("{name} {OUTPUT_COUNT}"),
            [selected_name, call_count] if let Ok(call_count) = call_count.parse() => {
                if selected_name == name {
                    let mut kernel = create_kernel();
                    (0..call_count).for_each(|call| kernel(call, &mut blocks));
                }
            }
            _ => {
                let mut kernel = create_kernel();
                let time_call = |call| {
                    let start = Instant::now();
                    kernel(call, &mut blocks);
                    start.elapsed().as_secs_f64() * 1e9 / OUTPUT_COUNT as f64
                };
                let best_time = (0..2000).map(time_call).fold(f64::INFINITY, f64::min);
                println!("{name:24}{best_time:8.2} ns");
            }
        }
    }
}
