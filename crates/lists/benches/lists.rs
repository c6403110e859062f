//! Reading, sorting and writing a million items: `cargo bench -p veilset-lists`.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::net::Ipv4Addr;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use veilset_lists::{ItemSet, Items, Kind, Output, ReadOptions, read_list};

const ITEMS: u64 = 1_000_000;

/// The `index`th of a fixed series of entries that look random.
fn generate_entry(kind: Kind, index: u64) -> String {
    let hash = |salt: u8| {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        BuildHasherDefault::<DefaultHasher>::new().hash_one((index, salt))
    };
    let label = || format!("{:x}", hash(0) >> (hash(1) % 36));
    match kind {
        Kind::Ip => Ipv4Addr::from(hash(0) as u32).to_string(),
        Kind::Md5 => format!("{:016x}{:016x}", hash(0), hash(1)),
        Kind::Domain => format!("{}.example.com", label()),
        _ => format!("https://www.example.com/files/{}", label()),
    }
}

fn bench_lists(criterion: &mut Criterion) {
    let directory = tempfile::tempdir().unwrap();
    let [input, output] = ["input", "output"].map(|name| directory.path().join(name));
    for kind in [Kind::Ip, Kind::Md5, Kind::Domain, Kind::Url] {
        let lines: String = (0..ITEMS).map(|index| generate_entry(kind, index) + "\n").collect();
        std::fs::write(&input, &lines).unwrap();
        let mut items = Items::new(kind.width());
        lines.lines().for_each(|line| kind.parse_into(line, &mut items).unwrap());
        let set = ItemSet::new(kind, items.clone());

        let mut group = criterion.benchmark_group(kind.name());
        group.sample_size(10).throughput(Throughput::Elements(ITEMS));
        group.bench_function("read", |b| {
            b.iter(|| read_list([&input], &ReadOptions::new(kind)).unwrap())
        });
        group.bench_function("sort", |b| {
            b.iter_batched(
                || items.clone(),
                |items| ItemSet::new(kind, items),
                BatchSize::PerIteration,
            );
        });
        group.bench_function("write", |b| {
            let fresh = || {
                std::fs::remove_file(&output).ok();
                Output::open(&output).unwrap()
            };
            b.iter_batched(
                fresh,
                |output| output.write_set(&set, &set).unwrap(),
                BatchSize::PerIteration,
            );
        });
    }
}

criterion_group!(benches, bench_lists);
criterion_main!(benches);
