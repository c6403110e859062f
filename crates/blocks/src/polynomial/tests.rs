//! Compares the outputs with set membership and the noise with its bounds, and tests each privacy
//! measure.

use std::collections::HashSet;

use super::*;
use crate::bfv::noise::{self, compute_deviation};
use crate::{OptimizationGoal, run_pair};

/// Selects the parameters of this depth with the least traffic.
fn select_parameters(
    cells: usize,
    load: usize,
    slots_per_value: usize,
    depth: usize,
) -> Parameters {
    let options = Parameters::iter_candidates(cells, load, slots_per_value, 1)
        .filter(|parameters| parameters.depth() == depth);
    options.min_by_key(Parameters::estimate_traffic).unwrap()
}

fn run_evaluation(
    parameters: Parameters,
    values: &[Block],
    set: impl Fn(usize) -> Vec<Block> + Sync,
) -> [Buffer<Block>; 2] {
    let elements = |cell, column, elements: &mut [Block]| {
        assert_eq!(elements.len(), parameters.column_height);
        let members = set(cell).into_iter().skip(column * parameters.column_height);
        elements.iter_mut().zip(members).for_each(|(element, member)| *element = member);
    };
    let outputs = run_pair(
        OptimizationGoal::Time,
        |party| {
            let outputs = Client::new(party, parameters)?.query(party, values)?;
            let meter = party.channel.meter();
            let framing =
                meter.bytes_sent + meter.bytes_received - parameters.estimate_traffic() as u64;
            assert!(framing <= 8 * (meter.messages_sent + meter.messages_received));
            Ok(outputs)
        },
        |party| Server::new(party, parameters)?.answer_query(party, elements),
    );
    outputs.unwrap().into()
}

/// `run_evaluation` also asserts that the traffic equals the estimate at every load.
#[test]
fn outputs_agree_exactly_in_the_column_of_a_member_at_any_load() {
    for (cells, load, slots_per_value, depth) in
        [(3, 0, 3, 1), (5000, 5, 4, 1), (2731, 30, 3, 2), (99, 100, 6, 3), (200, 1200, 5, 4)]
    {
        let (parameters, values) = (
            select_parameters(cells, load, slots_per_value, depth),
            Prg::from_key(1).random_values(cells),
        );
        let set = |cell: usize| {
            let mut set =
                Prg::from_key(2 + cell as Block).random_values(load - cell % 3 * load / 2).to_vec();
            set.get_mut(cell * 7 % (2 * load + 1))
                .into_iter()
                .for_each(|element| *element = values[cell]);
            set
        };
        let [a, b] = run_evaluation(parameters, &values, set);
        for cell in 0..cells {
            let found = set(cell).iter().position(|&element| element == values[cell]);
            for (column, i) in
                (cell * parameters.column_count..).take(parameters.column_count).enumerate()
            {
                assert_eq!(
                    a[i] == b[i],
                    found.is_some_and(|found| found / parameters.column_height == column)
                );
            }
        }
        assert_eq!(a.iter().collect::<HashSet<_>>().len(), a.len(), "members' outputs are masked");
    }
}

fn extract_digits(mut value: Block, parameters: &Parameters) -> Vec<u64> {
    (0..parameters.slots_per_value)
        .map(|_| extract_digit(&mut value, parameters.plain_modulus))
        .collect()
}

#[test]
fn a_value_that_differs_in_one_digit_is_not_a_member() {
    let (parameters, values) = (select_parameters(5, 1, 5, 1), Prg::from_key(1).random_values(5));
    let near = |cell: usize| {
        values[cell] + Block::MAX / Block::from(parameters.plain_modulus).pow(cell as u32 + 1)
    };
    let [a, b] = run_evaluation(parameters, &values, |cell| vec![near(cell)]);
    for cell in 0..5 {
        let [local_values, peer_values] =
            [values[cell], near(cell)].map(|value| extract_digits(value, &parameters));
        assert!((0..5).all(|digit| (local_values[digit] != peer_values[digit]) == (digit == cell)));
        assert_ne!(a[cell], b[cell]);
    }
}

/// Returns both parties' state before the server masks its one column, whose cells are all empty.
fn evaluate_unmasked(
    parameters: Parameters,
    values: &[Block],
) -> (Client, Server, ProductCiphertext) {
    let (client, (server, product)) = run_pair(
        OptimizationGoal::Time,
        |party| {
            let client = Client::new(party, parameters)?;
            client.send_powers(party, values)?;
            Ok(client)
        },
        |party| {
            let server = Server::new(party, parameters)?;
            let mut column = Column::new(&parameters, &server.bfv);
            column.expand_polynomials(0..parameters.cell_count, |_, _| (), &mut party.rng);
            let product = column.evaluate(&server.recv_powers(party)?);
            Ok((server, product))
        },
    )
    .unwrap();
    (client, server, product)
}

#[test]
fn empty_cells_are_padded_with_fresh_random_roots() {
    let parameters = select_parameters(64, 4, 4, 1);
    // With no padding the polynomial is the constant 1; with a fixed one, equal values give equal slots.
    let (Client { bfv, key, .. }, _, product) = evaluate_unmasked(parameters, &[0; 64]);
    let mut slots = bfv.decrypt(&key, &product.to_trivial_ciphertext(&bfv, &key));
    bfv.slot_transform().forward(&mut slots);
    assert!(slots[..256].iter().collect::<HashSet<_>>().len() > 245);
}

#[test]
fn noise_stays_under_its_bounds_and_flooding_hides_it() {
    let largest = |noise: &[f64]| noise.iter().fold(0.0, |most, x| x.abs().max(most));
    for (load, depth) in [(4, 1), (20, 2), (93, 3), (388, 4), (1063, 4)] {
        let parameters = Parameters::iter_candidates(1632, load, 5, 1)
            .find(|parameters| (parameters.depth(), parameters.column_count) == (depth, 1));
        let parameters = parameters.unwrap();
        let (Client { bfv, key, .. }, server, unmasked) =
            evaluate_unmasked(parameters, &Prg::from_key(1).random_values(1632));
        let measure =
            |ciphertext| bfv.measure_noise(&key, &ciphertext, &bfv.decrypt(&key, &ciphertext));
        let (before, bound) =
            (measure(unmasked.to_trivial_ciphertext(&bfv, &key)), parameters.evaluation_noise());
        assert!(
            compute_deviation(&before) < bound
                && largest(&before) < noise::compute_tail_factor(DEGREE) * bound
        );
        assert!(
            bound < compute_deviation(&before) * 16.0 * 4f64.powi(depth as i32),
            "the bound is reasonably tight"
        );

        let mut flooded = unmasked.clone();
        server.mask_and_flood(&mut flooded, &mut Prg::from_key(2));
        let (flood, half) = (
            measure(flooded.to_trivial_ciphertext(&bfv, &key)),
            (parameters.flood_bits as f64 - 1.0).exp2(),
        );
        assert!((0.99..1.0001).contains(&(largest(&flood) / half)));
        assert!(
            (0.97..1.03).contains(&(compute_deviation(&flood) * 3f64.sqrt() / half)),
            "the flooding noise is uniform"
        );
        let hidden =
            noise::compute_tail_factor(DEGREE) * bound * (DEGREE * parameters.reply_count()) as f64;
        assert!(half >= 40f64.exp2() * hidden);

        // After modulus switching, the polynomial's noise is far below that of relinearization.
        let added = compute_deviation(&measure(unmasked.relinearize(
            &bfv,
            &server.short_bfv,
            server.relinearization_key.as_ref(),
        )));
        assert!(added < parameters.relinearization_noise());
        let log_deviations =
            [compute_deviation(&before), bound, added, parameters.relinearization_noise()]
                .map(f64::log2);
        println!(
            "depth {depth}, height {}, t {}: {log_deviations:.1?}",
            parameters.column_height, parameters.plain_modulus
        );
    }
}

#[test]
fn every_part_of_a_reply_gets_an_encryption_of_zero() {
    let (Client { bfv, .. }, server, unmasked) =
        evaluate_unmasked(select_parameters(8, 26, 5, 4), &[1; 8]);
    let mut flooded = unmasked.clone();
    server.mask_and_flood(&mut flooded, &mut Prg::from_key(1));
    assert_eq!(unmasked.parts().len(), 5);
    for (before, after) in unmasked.parts().iter().zip(flooded.parts()) {
        let mut change = after.clone();
        bfv.ring.sub(&mut change, before);
        let (change, q) = (bfv.ring.to_coefficients(&change, 0), bfv.first_prime());
        let large = change.iter().filter(|&x| (q / 4..3 * q / 4).contains(x)).count();
        assert!((3800..4400).contains(&large));
    }
}
