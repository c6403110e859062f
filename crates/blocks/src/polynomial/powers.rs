//! The powers that the client encrypts, and the products that yield all other powers.

/// Exponents such that each integer up to `max_degree` is a sum of at most `depth` of them. This is
/// the postage stamp problem.
#[derive(Clone, Copy, Debug)]
pub struct Basis {
    pub depth: usize,
    pub max_degree: usize,
    pub exponents: &'static [usize],
}

const fn create_basis(depth: usize, max_degree: usize, exponents: &'static [usize]) -> Basis {
    Basis { depth, max_degree, exponents }
}

/// A depth of 5 would leave no noise budget for flooding.
pub const BASES: &[Basis] = &[
    create_basis(1, 1, &[1]),
    create_basis(1, 2, &[1, 2]),
    create_basis(1, 3, &[1, 2, 3]),
    create_basis(1, 4, &[1, 2, 3, 4]),
    create_basis(2, 4, &[1, 2]),
    create_basis(2, 8, &[1, 3, 4]),
    create_basis(2, 12, &[1, 3, 5, 6]),
    create_basis(2, 16, &[1, 3, 5, 7, 8]),
    create_basis(2, 20, &[1, 2, 5, 8, 9, 10]),
    create_basis(3, 7, &[1, 3]),
    create_basis(3, 15, &[1, 4, 5]),
    create_basis(3, 24, &[1, 4, 7, 8]),
    create_basis(3, 36, &[1, 4, 6, 14, 15]),
    create_basis(3, 52, &[1, 3, 7, 9, 19, 24]),
    create_basis(3, 70, &[1, 4, 5, 15, 18, 27, 34]),
    create_basis(3, 93, &[1, 3, 6, 10, 24, 26, 39, 41]),
    create_basis(4, 10, &[1, 3]),
    create_basis(4, 26, &[1, 5, 8]),
    create_basis(4, 44, &[1, 3, 11, 18]),
    create_basis(4, 70, &[1, 3, 11, 15, 32]),
    create_basis(4, 108, &[1, 4, 9, 16, 38, 49]),
    create_basis(4, 162, &[1, 4, 9, 24, 35, 49, 51]),
    create_basis(4, 228, &[1, 3, 8, 19, 33, 39, 92, 102]),
    create_basis(4, 310, &[1, 4, 10, 11, 28, 33, 78, 118, 143]),
    create_basis(4, 422, &[1, 4, 9, 24, 26, 42, 104, 115, 174, 185]),
    create_basis(4, 550, &[1, 4, 9, 20, 34, 52, 62, 137, 149, 229, 242]),
    // The union of a basis of depth 2 and maximum degree 32 with its multiples by 33.
    create_basis(4, 1091, &[1, 2, 5, 8, 11, 14, 15, 16, 33, 66, 165, 264, 363, 462, 495, 528]),
];

/// One term of Horner's rule on a tree: a coefficient, plus each child times an encrypted power.
#[derive(Clone, Default)]
pub struct Term {
    /// For each child, the index of its power in the basis, and its exponent.
    pub children: Vec<(usize, usize)>,
    /// The maximum number of factors of a product below this term.
    pub depth: usize,
}

impl Basis {
    /// Returns the term of each exponent up to `degree`, which is at most `max_degree`. Exponent 0
    /// is the root.
    pub fn build_tree(&self, degree: usize) -> Vec<Term> {
        let (mut terms, mut seen) = (vec![Term::default(); degree + 1], vec![false; degree + 1]);
        // Breadth first, so that each exponent has the fewest factors.
        let mut queue = std::collections::VecDeque::from([0]);
        while let Some(parent) = queue.pop_front() {
            for (power, step) in self.exponents.iter().enumerate() {
                let child = parent + step;
                if child <= degree && !std::mem::replace(&mut seen[child], true) {
                    terms[parent].children.push((power, child));
                    queue.push_back(child);
                }
            }
        }
        for parent in (0..=degree).rev() {
            let depths = terms[parent].children.iter().map(|&(_, child)| terms[child].depth + 1);
            terms[parent].depth = depths.max().unwrap_or(0);
        }
        terms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_basis_has_exactly_its_max_degree() {
        for basis in BASES {
            let terms = basis.build_tree(basis.max_degree);
            assert_eq!(
                terms.iter().map(|term| term.children.len()).sum::<usize>(),
                basis.max_degree
            );
            assert_eq!(terms[0].depth, basis.depth, "{basis:?}");
            assert!(basis.build_tree(basis.max_degree + 1)[0].depth > basis.depth, "{basis:?}");
        }
    }
}
