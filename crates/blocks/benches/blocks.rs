//! Times each symmetric building block alone. A two-party block runs both parties, in memory, with
//! its setup; the others run on one thread.
//!
//! `VEILSET_LOG_ITEMS` is log2 of the items on each side; the default is 20.

use criterion::{Criterion, SamplingMode, Throughput};
use veilset_blocks::equality::{EqualityTest, InputMode};
use veilset_blocks::hashing::{CuckooTable, TableLayout, build_simple_table};
use veilset_blocks::okvs::Okvs;
use veilset_blocks::oprf::{batch, multipoint};
use veilset_blocks::ot::{BitOt, Correlations, Gf2x64, Gf16, OtRole};
use veilset_blocks::permute::{self, WaksmanNetwork};
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Prg, Result, opprf, run_pair};

fn main() -> Result<()> {
    let log_items = std::env::var("VEILSET_LOG_ITEMS")
        .map_or(20, |text| text.parse().expect("VEILSET_LOG_ITEMS is an integer"));
    let (count, mut rng) = (1 << log_items, Prg::from_os()?);
    let (digests, values) = (rng.random_values::<Block>(count), rng.random_values::<u64>(count));
    let (network, order) = (WaksmanNetwork::new(count), rng.random_permutation(count));

    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("blocks");
    group.throughput(Throughput::Elements(count as u64)).sampling_mode(SamplingMode::Flat);

    let mut time_two_parties =
        |name: &str, goal, run_role: &(dyn Fn(&mut Party, OtRole) -> Result<()> + Sync)| {
            let run = || {
                run_pair(
                    goal,
                    |party| run_role(party, OtRole::Sender),
                    |party| run_role(party, OtRole::Receiver),
                )
            };
            group.bench_function(name, |bencher| {
                bencher.iter(|| run().expect("both parties succeed"))
            });
        };
    time_two_parties("64 OTs of a bit", OptimizationGoal::Time, &|party, role| {
        BitOt::generate(party, role, count).map(drop)
    });
    time_two_parties("VOLE over GF(16)", OptimizationGoal::Time, &|party, role| {
        Correlations::<Gf16>::generate(party, role, count).map(drop)
    });
    time_two_parties("VOLE over GF(2^64)", OptimizationGoal::Time, &|party, role| {
        Correlations::<Gf2x64>::generate(party, role, count).map(drop)
    });
    time_two_parties("batch OPRF", OptimizationGoal::Time, &|party, role| match role {
        OtRole::Sender => batch::Keys::new(party, count, count).map(drop),
        OtRole::Receiver => batch::query(party, &digests, count).map(drop),
    });
    time_two_parties("multi-point OPRF", OptimizationGoal::Time, &|party, role| match role {
        OtRole::Sender => multipoint::evaluate(party, &digests, count, count).map(drop),
        OtRole::Receiver => multipoint::query(party, &digests, count, count).map(drop),
    });
    time_two_parties("OPPRF", OptimizationGoal::Time, &|party, role| {
        let layout = TableLayout::new(party, count, count);
        if role == OtRole::Sender {
            let targets = party.rng.random_values::<u64>(layout.total_bin_count());
            return opprf::program(
                party,
                &layout,
                &build_simple_table(&layout, &digests)?,
                &targets,
                64,
            );
        }
        let table = CuckooTable::new(&layout, &digests, &mut party.rng)?;
        opprf::query::<u64>(party, &layout, &table, 64).map(drop)
    });
    for (name, goal) in
        [("fast equality", OptimizationGoal::Time), ("lean equality", OptimizationGoal::Bytes)]
    {
        time_two_parties(name, goal, &|party, role| {
            EqualityTest::prepare(party, role, count, 64)?
                .compare_values(party, &values, InputMode::Chosen)
                .map(drop)
        });
    }
    time_two_parties("Permute+Share of bits", OptimizationGoal::Time, &|party, role| match (
        role,
        &mut Buffer::zeroed(network.word_count()),
    ) {
        (OtRole::Sender, shares) => permute::bits::run_helper(party, network, shares),
        (OtRole::Receiver, shares) => permute::bits::run_programmer(party, network, &order, shares),
    });
    time_two_parties("Permute+Share of 16 bytes", OptimizationGoal::Time, &|party, role| match (
        role,
        &mut Buffer::zeroed(16 * count),
    ) {
        (OtRole::Sender, shares) => permute::rows::run_helper(party, network, 16, shares),
        (OtRole::Receiver, shares) => {
            permute::rows::run_programmer(party, network, &order, 16, shares)
        }
    });

    let derive_parameters =
        |party: &mut Party| Ok((TableLayout::new(party, count, count), Okvs::new(party, count, 1)));
    let ((layout, okvs), ()) = run_pair(OptimizationGoal::Time, derive_parameters, |_| Ok(()))?;
    let one_thread =
        rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("the thread pool starts");
    let mut time_one_thread = |name: &str, function: &mut (dyn FnMut() -> Result<()> + Send)| {
        group.bench_function(name, |bencher| {
            bencher
                .iter(|| one_thread.install(&mut *function).expect("no statistical failure occurs"))
        });
    };
    let (mut table, mut decoded) =
        (Buffer::<Block>::zeroed(okvs.cell_count()), Buffer::zeroed(count));
    time_one_thread("cuckoo hashing", &mut || {
        CuckooTable::new(&layout, &digests, &mut rng).map(drop)
    });
    time_one_thread("simple hashing", &mut || build_simple_table(&layout, &digests).map(drop));
    time_one_thread("OKVS encoding, 128-bit values", &mut || {
        okvs.encode(digests[..].into(), &digests, &mut rng, &mut table)
    });
    time_one_thread("OKVS decoding, 128-bit values", &mut || {
        okvs.decode(&table, &digests, &mut decoded);
        Ok(())
    });
    group.finish();
    criterion.final_summary();
    Ok(())
}
