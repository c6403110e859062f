//! Compares the parties' output files with plain set arithmetic.

use std::collections::BTreeMap;

use veilset::delivery::SHARES_HEADER;
use veilset::{Operation, Options};

use super::sets::Sets;

/// Noise exceeds this many times its sensitivity over epsilon with a probability under 2^-40.
const MAX_NOISE_SCALES: f64 = 60.0;

/// `outputs` has the text of each side that got a result, and `options` the second side's policies.
pub fn is_correct(
    operation: Operation,
    options: &Options,
    sets: &Sets,
    outputs: &[String],
) -> bool {
    let shared = sets.get_shared();
    let each_lists = |numbers: &[u128]| {
        let numbers = collect_sorted(numbers.iter().copied());
        outputs
            .iter()
            .all(|text| text.lines().eq(numbers.iter().map(|&number| sets.format_item(number))))
    };
    match (operation, outputs) {
        (Operation::Union, _) => each_lists(sets.get_all()),
        (Operation::Intersect, _) if sets.any_key_count.is_some() => {
            let expected = collect_sorted(shared.iter().map(|&number| sets.format_item(number)));
            let list_first_keys = |text| str::lines(text).filter_map(|row| row.split('\t').next());
            outputs.iter().all(|text| collect_sorted(list_first_keys(text)) == expected)
        }
        (Operation::Sum, _) if sets.group_count.is_some() => {
            outputs.iter().all(|text| are_groups_correct(options, sets, text))
        }
        (Operation::Intersect, _) => each_lists(shared),
        (Operation::Count | Operation::Sum, _) => {
            outputs.iter().all(|text| are_totals_correct(operation, options, shared, text))
        }
        (Operation::Shares, [first, second]) => {
            let row = |&number| (sets.format_item(number), Sets::get_value(number));
            recombine_shares(sets, first, second).map(collect_sorted)
                == Some(collect_sorted(shared.iter().map(row)))
        }
        (Operation::Id, [first, second]) => are_ids_aligned(sets, [first, second]),
        (Operation::Shares | Operation::Id, _) => false,
    }
}

/// Whether `line` has the count of `shared` and, for a sum, their sum, to within any noise.
fn are_totals_correct(
    operation: Operation,
    options: &Options,
    shared: &[u128],
    line: &str,
) -> bool {
    let max_value = options.max_value.map_or(i64::MAX, u64::cast_signed);
    let values = shared.iter().map(|&number| Sets::get_value(number).clamp(-max_value, max_value));
    let sum = (operation == Operation::Sum).then(|| (values.sum(), max_value));
    let expected = Vec::from_iter([(shared.len() as i64, 1)].into_iter().chain(sum));
    let epsilon = options.epsilon.and_then(|epsilon| epsilon.to_string().parse::<f64>().ok());
    let noise_scales = epsilon.map_or(0.0, |epsilon| MAX_NOISE_SCALES / epsilon);
    let is_close = |(text, &(total, sensitivity)): (&str, &(i64, i64))| {
        let is_close =
            |actual: i64| actual.abs_diff(total) as f64 <= noise_scales * sensitivity as f64;
        text.parse().is_ok_and(is_close)
    };
    let fields = || line.trim_end().split('\t');
    fields().count() == expected.len() && fields().zip(&expected).all(is_close)
}

/// Whether `text` has a line for each group that reaches `min_overlap`, with its totals.
fn are_groups_correct(options: &Options, sets: &Sets, text: &str) -> bool {
    let get_label = |number| sets.format_label(number).unwrap_or_default();
    let mut groups =
        BTreeMap::from_iter(sets.get_side(1).iter().map(|&number| (get_label(number), Vec::new())));
    sets.get_shared()
        .iter()
        .for_each(|&number| groups.entry(get_label(number)).or_default().push(number));
    groups.retain(|_, shared| shared.len() >= options.min_overlap.unwrap_or(0));
    text.lines().count() == groups.len()
        && text.lines().zip(&groups).all(|(line, (label, shared))| {
            let totals = line.strip_prefix(label).and_then(|rest| rest.strip_prefix('\t'));
            totals.is_some_and(|totals| are_totals_correct(Operation::Sum, options, shared, totals))
        })
}

fn collect_sorted<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values
}

/// The items and values that two files of shares hold, unless they are malformed.
fn recombine_shares(sets: &Sets, first: &str, second: &str) -> Option<Vec<(String, i64)>> {
    let decode = |text: &str| {
        let row =
            |line: &str| base16ct::lower::decode_vec(format!("0{}", line.replace(',', ""))).ok();
        text.strip_prefix(SHARES_HEADER)?.lines().skip(1).map(row).collect::<Option<Vec<_>>>()
    };
    let (first, second) = (decode(first)?, decode(second)?);
    let mut found = Vec::new();
    for (first, second) in first.iter().zip(&second) {
        let row = Vec::from_iter(first.iter().zip(second).map(|(a, b)| a ^ b));
        if row.iter().all(|&byte| byte == 0) {
            continue;
        }
        let (length, rest) = row.strip_prefix(&[1])?.split_first_chunk()?;
        let (item, value) = rest.split_last_chunk()?;
        let item = item.get(..u32::from_be_bytes(*length) as usize)?;
        let text = sets.kind().is_canonical(item).then(|| sets.kind().render(item))?;
        found.push((text, i64::from_be_bytes(*value)));
    }
    (first.len() == second.len()).then_some(found)
}

/// Whether both have the same identifiers, one for each item of the union, beside their own items.
fn are_ids_aligned(sets: &Sets, outputs: [&String; 2]) -> bool {
    let [first, second] =
        outputs.map(|text| Vec::from_iter(text.lines().filter_map(|line| line.split_once('\t'))));
    let holds_own = |side: usize, rows: &[(&str, &str)]| {
        let items = collect_sorted(rows.iter().map(|row| row.1).filter(|item| !item.is_empty()));
        items == collect_sorted(sets.get_side(side).iter().map(|&number| sets.format_item(number)))
    };
    let agree = |((id, item), (other_id, other_item)): (&(&str, &str), &(&str, &str))| {
        id == other_id
            && (item.is_empty() != other_item.is_empty() || item == other_item && !item.is_empty())
    };
    [first.len(), second.len()] == [sets.get_all().len(); 2]
        && first.is_sorted_by(|a, b| a.0 < b.0)
        && first.iter().zip(&second).all(agree)
        && holds_own(0, &first)
        && holds_own(1, &second)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::Sample;

    #[test]
    fn wrong_results_are_caught() {
        let sets = Sets::generate(Sample::Md5, [2, 2], 0.5);
        let [own, shared, peer_only] =
            [0, 1, 2].map(|index| sets.format_item(sets.get_all()[index]));
        let check = |operation, outputs: &[&str]| {
            is_correct(
                operation,
                &Options::new(veilset::Recipient::Peer),
                &sets,
                &Vec::from_iter(outputs.iter().map(|&text| text.into())),
            )
        };
        assert!(check(Operation::Intersect, &[&shared]));
        assert!(!check(Operation::Intersect, &[&shared, &own]));
        assert!(!check(Operation::Union, &[&shared]));
        assert!(!check(Operation::Count, &["2\n"]));
        assert!(!check(Operation::Sum, &["1\t9999999999\n"]));
        assert!(!check(Operation::Shares, &[SHARES_HEADER, SHARES_HEADER]));

        let first = format!("a\t{own}\nb\t{shared}\nc\t\n");
        assert!(check(Operation::Id, &[&first, &format!("a\t\nb\t{shared}\nc\t{peer_only}\n")]));
        assert!(!check(Operation::Id, &[&first, &format!("a\t\nb\t{peer_only}\nc\t{shared}\n")]));
    }
}
