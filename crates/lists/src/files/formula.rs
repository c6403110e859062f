//! The leading `'` that keeps a spreadsheet from running a cell of delimited text as a formula.

/// Whether a spreadsheet would run `cell` as a formula. A signed number is not one.
pub(super) fn is_formula(cell: &str) -> bool {
    let is_number = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    cell.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        && !cell.strip_prefix(['+', '-']).is_some_and(|rest| !rest.is_empty() && is_number(rest))
}

/// Whether a formula calls a function or, by DDE, a program.
pub(super) fn has_call(formula: &str) -> bool {
    let follows_name = |(index, _)| formula[..index].trim_end().contains(char::is_alphabetic);
    formula.contains('|') || formula.rmatch_indices('(').next().is_some_and(follows_name)
}

/// Removes one `'` from a cell that consists of apostrophes and then a formula.
pub(super) fn strip_formula_guard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest.trim_start_matches('\''))).unwrap_or(cell)
}
