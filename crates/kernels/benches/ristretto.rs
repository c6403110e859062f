//! Times each ristretto255 operation on one batch. `VEILSET_BACKEND=portable` times that backend.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use rand::RngExt;
use veilset_kernels::ristretto::{FixedBase, Points, Scalar};

/// With a thousand points, microseconds a batch read as nanoseconds a point.
const BATCH: usize = 1000;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .sample_size(10)
        .configure_from_args();
    let strings: Vec<[u8; 64]> = (0..BATCH).map(|_| rand::rng().random()).collect();
    let scalars: Vec<_> = strings.iter().map(Scalar::from_bytes_mod_order_wide).collect();
    let (points, key) = (Points::from_uniform(&strings), &scalars[0]);
    let mut encodings = vec![[0; 32]; BATCH];
    points.encode(&mut encodings);
    let decode = || Points::decode(&encodings).expect("valid points");
    let mut out = encodings.clone();

    let mut group = criterion.benchmark_group("ristretto");
    group.throughput(Throughput::Elements(BATCH as u64));
    macro_rules! time {
        ($name:literal, $operation:expr) => {
            group.bench_function($name, |bencher| bencher.iter(|| $operation))
        };
    }
    time!("from_uniform", Points::from_uniform(&strings));
    time!("decode", decode());
    time!("encode", points.encode(black_box(&mut out)));
    time!("encode_doubled", points.encode_doubled(black_box(&mut out)));
    time!("mul", points.mul(key));
    time!("mul_each", points.mul_each(&scalars));
    time!("mul_encode", points.mul_encode(key, black_box(&mut out)));
    time!("decode_mul_encode", decode().mul_encode(key, black_box(&mut out)));
    time!("add", points.add(&points));
    time!("sub", points.sub(&points));
    time!("is_identity", points.is_identity());
    time!("fixed_base_mul", FixedBase::generator().mul(&scalars));
    group.throughput(Throughput::Elements(1));
    time!("fixed_base_new", FixedBase::new(&encodings[0]));
    group.finish();
    criterion.final_summary();
}
