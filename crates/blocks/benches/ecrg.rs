//! Times pECRG, nECRG, pMCRG and pnMCRG alone: both parties, in memory, with their setup.
//!
//! `VEILSET_LOG_ITEMS` is log2 of the items on each side; the default is 14.

use criterion::{Criterion, SamplingMode, Throughput};
use veilset_blocks::ecrg::{membership, negated, non_membership, permuted};
use veilset_blocks::hashing::{CuckooTable, TableLayout, build_simple_table};
use veilset_blocks::ot::OtRole;
use veilset_blocks::{Block, OptimizationGoal, Party, Prg, Result, run_pair};

fn main() -> Result<()> {
    let log_items = std::env::var("VEILSET_LOG_ITEMS")
        .map_or(14, |text| text.parse().expect("VEILSET_LOG_ITEMS is an integer"));
    let (count, mut rng) = (1 << log_items, Prg::from_os()?);
    let digests = rng.random_values::<Block>(count + count / 2);
    let (local_values, peer_values, order) =
        (&digests[..count], &digests[count / 2..], rng.random_permutation(count));

    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("ecrg");
    group.throughput(Throughput::Elements(count as u64)).sampling_mode(SamplingMode::Flat);
    macro_rules! time {
        ($name:literal, $sender:expr, $receiver:expr) => {
            group.bench_function($name, |bencher| {
                bencher.iter(|| {
                    run_pair(OptimizationGoal::Time, $sender, $receiver)
                        .expect("both parties succeed")
                })
            })
        };
    }
    let cuckoo = |party: &mut Party| -> Result<_> {
        let layout = TableLayout::new(party, count, count);
        let table = CuckooTable::new(&layout, local_values, &mut party.rng)?;
        Ok((party.rng.random_permutation(layout.total_bin_count()), table, layout))
    };
    macro_rules! time_membership {
        ($name:literal, $part:ident) => {
            time!(
                $name,
                |party| {
                    let (bins, table, layout) = cuckoo(party)?;
                    $part::run_sender(party, &layout, &table, &bins)
                },
                |party| {
                    let layout = TableLayout::new(party, count, count);
                    $part::run_receiver(
                        party,
                        &layout,
                        &build_simple_table(&layout, peer_values)?,
                        layout.total_bin_count(),
                    )
                }
            )
        };
    }
    time!("pECRG", |party| permuted::run_sender(party, local_values, 1, &order), |party| {
        permuted::run_receiver(party, peer_values, count)
    });
    time!("nECRG", |party| negated::generate_pads(party, OtRole::Sender, local_values), |party| {
        negated::generate_pads(party, OtRole::Receiver, peer_values)
    });
    time_membership!("pMCRG", membership);
    time_membership!("pnMCRG", non_membership);
    group.finish();
    criterion.final_summary();
    Ok(())
}
