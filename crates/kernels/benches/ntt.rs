//! Times the transform and the slice kernels. `VEILSET_BACKEND=portable` times that backend.

use std::time::Duration;

use criterion::Criterion;
use veilset_kernels::Buffer;
use veilset_kernels::ntt::{Modulus, Ntt};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .configure_from_args();
    for len in [4096, 8192, 16384] {
        let q = Modulus::iter_primes(Modulus::MAX_BITS, len).next().expect("there is such a prime");
        let ntt = Ntt::new(q, len);
        let [mut a, b, c] = [(); 3].map(|()| Buffer::collect((0..len).map(|i| i as u64)));
        let mut group = criterion.benchmark_group(format!("ntt/{len}"));
        group.bench_function("forward", |bencher| bencher.iter(|| ntt.forward(&mut a)));
        group.bench_function("inverse", |bencher| bencher.iter(|| ntt.inverse(&mut a)));
        group.bench_function("mul_add", |bencher| bencher.iter(|| q.mul_add(&mut a, &b, &c)));
        group.finish();
    }
    criterion.final_summary();
}
