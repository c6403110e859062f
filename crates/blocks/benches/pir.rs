//! Times batch PIR, the DH OPRF and permuted equality alone: both parties, in memory.

use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use veilset_blocks::oprf::dh;
use veilset_blocks::permuted_equality::{PermutationMethod, PermutedEquality};
use veilset_blocks::pir::{Pir, PirSizes};
use veilset_blocks::{Block, OptimizationGoal, Party, Prg, Result, run_pair};

fn run<A: Send, B: Send>(
    first: impl FnOnce(&mut Party) -> Result<A> + Send,
    second: impl FnOnce(&mut Party) -> Result<B> + Send,
) -> (A, B) {
    run_pair(OptimizationGoal::Time, first, second).expect("both parties succeed")
}

fn retrieval<const BYTES: usize>(
    criterion: &mut Criterion,
    rng: &mut Prg,
    cells: usize,
    batch: usize,
) {
    let sizes = PirSizes { cell_count: cells, cell_bytes: BYTES, batch_size: batch };
    let (pir, cells) = (
        run(|party| Ok(Pir::new(party, sizes)), |_| Ok(())).0,
        rng.random_values::<[u8; BYTES]>(cells),
    );
    let indices =
        Vec::from_iter(rng.random_values::<usize>(batch).iter().map(|word| word % cells.len()));
    let name = format!(
        "pir/{batch} of {} x {BYTES} B in {} KiB",
        cells.len(),
        sizes.estimate_traffic() >> 10
    );
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("prepare", |bencher| bencher.iter(|| pir.prepare_table(&cells)));
    let table = std::cell::LazyCell::new(|| pir.prepare_table(&cells));
    group.bench_function("fetch", |bencher| {
        let table = &*table;
        bencher.iter(|| {
            run(
                |party| {
                    pir.send_key(party)
                        .and_then(|key| pir.fetch_cells::<[u8; BYTES]>(party, &key, &indices))
                },
                |party| pir.recv_key(party).and_then(|key| pir.answer_query(party, &key, table)),
            )
        })
    });
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .configure_from_args();
    let mut rng = Prg::from_os()?;
    retrieval::<7>(&mut criterion, &mut rng, 4_200_000, 3072);
    retrieval::<6>(&mut criterion, &mut rng, 4_200_000, 48);
    retrieval::<64>(&mut criterion, &mut rng, 1_400_000, 3072);

    let (values, order) = (Vec::from_iter(0..1024 as Block), rng.random_permutation(1024));
    criterion.bench_function("DH OPRF/1024", |bencher| {
        bencher.iter(|| {
            run(
                |party| dh::Client::new(party).query(party, &values),
                |party| dh::Key::new(party).answer_query(party, values.len()),
            )
        })
    });
    for method in [PermutationMethod::Ddh, PermutationMethod::PermuteShare] {
        let test = PermutedEquality { method, value_bytes: 7, output_count: values.len() };
        criterion.bench_function(&format!("permuted equality/{method:?}/1024"), |bencher| {
            bencher.iter(|| {
                run(
                    |party| test.run_sender(party, &values, &order),
                    |party| test.run_receiver(party, &values),
                )
            })
        });
    }
    criterion.final_summary();
    Ok(())
}
