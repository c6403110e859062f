//! Compares retrieval with direct indexing, and its noise and batch code with their bounds.

use rand::RngExt;

use super::code::Schedule;
use super::grid::Grid;
use super::store::PirStore;
use super::*;
use crate::bfv::noise::{self, compute_deviation};
use crate::hashing::cuckoo;
use crate::{Block, Cipher, OptimizationGoal, Prg, run_pair};

type Cell = [u8; 64];

fn create_pir(sizes: PirSizes) -> Pir {
    run_pair(OptimizationGoal::Time, |party| Ok(Pir::new(party, sizes)), |_| Ok(())).unwrap().0
}

/// Creates the lattice scheme, even if a download would be shorter.
fn create_lattice_pir(sizes: PirSizes) -> Pir {
    let grid = Grid::find_best(sizes, 1, usize::MAX).unwrap();
    Pir { sizes, lattice: Some(Lattice::new(grid, Cipher::new(1))) }
}

/// Asserts that one client's batch is retrieved correctly, and returns its traffic.
fn assert_batch_is_retrieved(
    pir: &Pir,
    cells: &[Cell],
    table: &PreparedTable,
    indices: &[usize],
) -> u64 {
    let ((fetched, meter), ()) = run_pair(
        OptimizationGoal::Time,
        |party| {
            let key = pir.send_key(party)?;
            Ok((pir.fetch_cells::<Cell>(party, &key, indices)?, party.channel.meter()))
        },
        |party| {
            let key = pir.recv_key(party)?;
            pir.answer_query(party, &key, table)
        },
    )
    .unwrap();
    assert_eq!(fetched.len(), indices.len());
    for (fetched, &index) in fetched.iter().zip(indices) {
        let mut expected = cells[index];
        expected[pir.sizes.cell_bytes..].fill(0);
        assert_eq!(*fetched, expected, "{:?}", pir.sizes);
    }
    meter.bytes_sent + meter.bytes_received
}

#[test]
fn traffic_is_independent_of_batch_size_and_duplicates() {
    let mut rng = Prg::from_key(1);
    let shapes = [
        (1, 4, 1),
        (999, 7, 0),
        (300_000, 6, 3),
        (200_000, 7, 48),
        (40_000, 64, 500),
        (90_000, 15, 7000),
    ];
    for (cells, cell_bytes, batch) in shapes {
        let (sizes, cells) = (
            PirSizes { cell_count: cells, cell_bytes, batch_size: batch },
            rng.random_values::<Cell>(cells),
        );
        for pir in [create_pir(sizes), create_lattice_pir(sizes)] {
            let table = pir.prepare_table(&cells);
            let random = Vec::from_iter((0..batch).map(|_| rng.random_range(0..sizes.cell_count)));
            let batches = [random, vec![sizes.cell_count - 1; batch], Vec::from_iter(0..batch / 2)];
            let traffic =
                batches.map(|indices| assert_batch_is_retrieved(&pir, &cells, &table, &indices));
            assert_eq!(traffic, [traffic[0]; 3]);
            let planned = pir
                .lattice
                .map_or(sizes.estimate_traffic(), |lattice| lattice.grid.estimate_traffic())
                as u64;
            assert!((planned..planned + planned / 500 + 16).contains(&traffic[0]));
        }
    }
}

/// A server that knew the key could read the indices.
#[test]
fn each_client_has_its_own_key() {
    let pir = create_lattice_pir(PirSizes { cell_count: 1, cell_bytes: 4, batch_size: 1 });
    let draw = |party: &mut Party| {
        let key = pir.send_key(party)?.0.unwrap();
        pir.recv_key(party).map(|_| key)
    };
    let (first, second) = run_pair(OptimizationGoal::Time, draw, draw).unwrap();
    assert!(first.poly().limbs().ne(second.poly().limbs()));
}

#[test]
fn measured_noise_stays_under_the_bound() {
    let mut rng = Prg::from_key(2);
    for (cells, batch) in [(400_000, 3072), (400_000, 48), (2_000_000, 3)] {
        let pir =
            create_lattice_pir(PirSizes { cell_count: cells, cell_bytes: 7, batch_size: batch });
        let (table, lattice) =
            (pir.prepare_table(&rng.random_values::<u64>(cells)), pir.lattice.as_ref().unwrap());
        let (Lattice { grid, bfv, .. }, indices) =
            (lattice, Vec::from_iter((0..batch).map(|i| i * 97)));
        let (key, replies) = run_pair(
            OptimizationGoal::Time,
            |party| {
                let key = pir.send_key(party)?.0.unwrap();
                lattice.send_query(party, &key, &indices).map(|_| key)
            },
            |party| {
                let rotation = pir.recv_key(party)?.0;
                let query = lattice.recv_query(party, rotation.as_ref())?;
                Ok(lattice.compute_replies(
                    bytemuck::cast_slice(&table.0),
                    &query,
                    rotation.as_ref(),
                    0,
                ))
            },
        )
        .unwrap();
        let reply = bfv.switch_modulus(&replies[0], 1);
        let measured =
            compute_deviation(&bfv.measure_noise(&key, &reply, &bfv.decrypt(&key, &reply)));
        println!(
            "{grid:?}: 2^{:.1} against 2^{:.1}",
            measured.log2(),
            grid.noise_deviation().log2()
        );
        assert!(measured < grid.noise_deviation() && grid.noise_deviation() < 32.0 * measured);
    }
}

#[test]
fn every_size_has_parameters_and_traffic_grows_slowly() {
    for bits in 30..=50 {
        let bfv = crate::bfv::Bfv::new(grid::DEGREE, grid::PLAIN_MODULUS, &[bits, bits]);
        assert!(
            bfv.ring.primes().all(|prime| prime.value() as f64 > 0.999 * (1u64 << bits) as f64)
        );
    }
    for (batch, cell_bytes) in
        [3, 48, 700, 3072, 20_000].into_iter().flat_map(|batch| [(batch, 7), (batch, 64)])
    {
        let traffic = [22, 24, 26, 28, 30].map(|log| {
            PirSizes { cell_count: 1 << log, cell_bytes, batch_size: batch }.estimate_traffic()
        });
        assert!(traffic.is_sorted_by(|small, large| *large <= 2 * *small), "{batch}: {traffic:?}");
    }
}

#[test]
fn runs_that_share_the_failure_budget_get_more_buckets_and_noise_margin() {
    let (sizes, run_count) =
        (PirSizes { cell_count: 1 << 22, cell_bytes: 7, batch_size: 4 }, 1 << 30);
    let shared = |party: &mut Party| {
        party.run_count = run_count;
        Ok(Pir::new(party, sizes))
    };
    let grid =
        run_pair(OptimizationGoal::Time, shared, |_| Ok(())).unwrap().0.lattice.unwrap().grid;
    // Four indices fail if they all have the same three buckets.
    let triples = (0..3).map(|i| (grid.bucket_count() - i) as f64).product::<f64>() / 6.0;
    assert!(run_count as f64 / triples.powi(3) <= 43f64.exp2().recip());
    let z = noise::compute_tail_factor(2 * grid.reply_count() * grid::DEGREE * run_count);
    let t = grid::PLAIN_MODULUS as f64;
    assert!(z * grid.noise_deviation() <= grid.primes()[0] / (8.0 * t));
    assert!(
        f64::from(grid.reply_bits().mask).exp2()
            >= 4.0 * t * z * noise::compute_rounding_deviation(grid::DEGREE)
    );
}

/// A code made of cyclic shifts would fail on adjacent rows and columns.
#[test]
fn counted_failures_of_the_code_stay_under_the_cuckoo_bound() {
    let grid = Grid {
        lane_count: 256,
        row_count: 12,
        ..create_lattice_pir(PirSizes { cell_count: 1, cell_bytes: 4, batch_size: 1 })
            .lattice
            .unwrap()
            .grid
    };
    assert!(cuckoo::compute_bin_count(10, 6) <= grid.bucket_count());
    let failures = |batch: usize| {
        let indices = Vec::from_iter((0..batch).map(|i| i / 2 * grid.cells_per_row() + i % 2));
        (0..1280).filter(|&key| Schedule::new(&Cipher::new(key), &grid, &indices).is_err()).count()
    };
    assert!(failures(10) <= 1280 >> 6 && failures(16) > 1280 >> 6);
}

#[test]
fn private_decoding_matches_local_decoding() {
    let mut rng = Prg::from_key(3);
    for (count, reads) in [(0, 5), (5, 0), (100, 200), (150_000, 40)] {
        let (keys, values) =
            (rng.random_values::<Block>(count + reads), rng.random_values::<u64>(count));
        let read = &keys[count.saturating_sub(reads / 2)..][..reads];
        let (decoded, expected) = run_pair(
            OptimizationGoal::Time,
            |party| {
                let store = PirStore::new(party, count, reads, 8);
                assert_eq!(store.pir.lattice.is_some(), count > 100);
                let client = store.set_up_client::<u64>(party)?;
                store.decode_keys(party, &client, read)
            },
            |party| {
                let store = PirStore::new(party, count, reads, 8);
                let (mut cells, mut expected) = (vec![0; store.okvs.cell_count()], vec![0; reads]);
                store.okvs.encode(keys[..count].into(), &values, &mut party.rng, &mut cells)?;
                store.okvs.decode(&cells, read, &mut expected);
                let prepared = store.prepare_table(&cells);
                let key = store.set_up_server(party, &prepared)?;
                store.answer_query(party, &key, &prepared).map(|()| expected)
            },
        )
        .unwrap();
        assert_eq!(*decoded, expected);
    }
}
