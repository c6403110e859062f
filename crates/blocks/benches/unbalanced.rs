//! Times the parts of the unbalanced protocol alone: both parties, in memory, with their setup.
//!
//! The sender has 2^10 items. `VEILSET_LOG_ITEMS` is log2 of the receiver's; the default is 18.

use criterion::{Criterion, SamplingMode};
use veilset_blocks::ecrg::permuted_negated;
use veilset_blocks::ecrg::unbalanced::{self, Parameters};
use veilset_blocks::hashing::{CuckooTable, TableLayout};
use veilset_blocks::polynomial::{Client, Server};
use veilset_blocks::{Block, Buffer, OptimizationGoal, Party, Prg, Result, run_pair};

const SENDER_ITEMS: usize = 1 << 10;

type RoleFunction<'a> = &'a (dyn Fn(&mut Party) -> Result<Buffer<Block>> + Sync);

fn main() -> Result<()> {
    let log_items = std::env::var("VEILSET_LOG_ITEMS")
        .map_or(18, |log| log.parse().expect("VEILSET_LOG_ITEMS is an integer"));
    let (parameters, mut rng) = (Parameters::new(SENDER_ITEMS, 1 << log_items, 1), Prg::from_os()?);
    let (local_values, peer_values) =
        (rng.random_values(SENDER_ITEMS), rng.random_values(1 << log_items));
    let (bins, columns) = (parameters.evaluation.cell_count, parameters.evaluation.column_count);
    let (cells, rows) =
        (rng.random_values(bins * columns), &rng.random_permutation(bins)[..SENDER_ITEMS]);

    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("unbalanced");
    group.sampling_mode(SamplingMode::Flat);
    let mut time = |name, sender: RoleFunction, receiver: RoleFunction| {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                run_pair(OptimizationGoal::Time, sender, receiver).expect("both parties succeed")
            })
        });
    };
    // Padding makes empty sets cost as much as full ones.
    time(
        "polynomials",
        &|party| Client::new(party, parameters.evaluation)?.query(party, &cells[..bins]),
        &|party| Server::new(party, parameters.evaluation)?.answer_query(party, |_, _, _| ()),
    );
    time("pnECRG", &|party| permuted_negated::run_sender(party, &cells, columns, rows), &|party| {
        permuted_negated::run_receiver(party, &cells, columns, rows.len())
    });
    for (name, sender, receiver) in [
        (
            "pMCRG",
            unbalanced::run_sender as fn(&mut Party, &_, &_, &_) -> _,
            unbalanced::run_receiver as fn(&mut Party, &_, &_, &_) -> _,
        ),
        ("pnMCRG", unbalanced::run_negated_sender, unbalanced::run_negated_receiver),
    ] {
        let layout = |party: &mut Party| TableLayout::with_capacity(party, parameters.capacity);
        time(
            name,
            &|party| {
                let table = CuckooTable::new(&layout(party), &local_values, &mut party.rng)?;
                sender(party, &parameters, &table, rows)
            },
            &|party| {
                let layout = layout(party);
                receiver(party, &parameters, &layout, &peer_values)
            },
        );
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
