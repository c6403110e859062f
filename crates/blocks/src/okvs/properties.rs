//! The two properties that Zhang et al. (USENIX Security 2023, section 2.5) require of an OKVS.
//!
//! Encoding is linear, so outputs are jointly uniform exactly if no sum of them is constant. That
//! is the case if their bits over many encodings have full rank.

use super::tests::create_okvs;
use super::*;

const KEY_COUNT: usize = 100;

/// The bits of one output, over eight encodings.
type Samples = [Block; 8];

fn compute_rank(mut rows: Vec<Samples>) -> usize {
    let mut rank = 0;
    while let Some(row) = rows.pop() {
        let Some(word) = row.iter().position(|&word| word != 0) else { continue };
        let bit = 1 << row[word].trailing_zeros();
        for other in rows.iter_mut().filter(|other| other[word] & bit != 0) {
            *other = std::array::from_fn(|i| other[i] ^ row[i]);
        }
        rank += 1;
    }
    rank
}

/// Asserts that the result of `observe` on a table is uniform, both with and without gap rows.
fn assert_uniform(
    values: impl Fn(&mut Prg) -> Buffer<Block>,
    observe: impl Fn(&Okvs, Vec<Block>) -> Vec<Block>,
) {
    let mut rng = Prg::from_key(1);
    for okvs in
        [create_okvs(KEY_COUNT), Okvs { sparse_cell_count: KEY_COUNT, ..create_okvs(KEY_COUNT) }]
    {
        for keys in
            [Buffer::collect((0..KEY_COUNT).map(|key| key as Block)), rng.random_values(KEY_COUNT)]
        {
            let samples = [(); 8].map(|()| {
                let (values, mut table) = (values(&mut rng), vec![0; okvs.cell_count()]);
                okvs.encode(keys[..].into(), &values, &mut rng, &mut table).unwrap();
                observe(&okvs, table)
            });
            let rows = (0..samples[0].len()).map(|i| samples.each_ref().map(|run| run[i]));
            assert_eq!(compute_rank(rows.collect()), samples[0].len());
        }
    }
}

#[test]
fn obliviousness_a_table_of_random_values_is_uniform_whatever_its_keys() {
    assert_uniform(|rng| rng.random_values(KEY_COUNT), |_, table| table);
}

#[test]
fn randomness_other_keys_decode_to_uniform_values_even_if_the_stored_ones_are_fixed() {
    assert_uniform(
        |_| Buffer::zeroed(KEY_COUNT),
        |okvs, table| {
            let mut decoded = vec![0; 30];
            okvs.decode(&table, &Vec::from_iter(1000..1030), &mut decoded);
            decoded
        },
    );
}
