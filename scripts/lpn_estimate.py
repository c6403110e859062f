"""Print the cost in bits of the two cheapest known attacks on the silent-OT parameter sets.

The formulas are those of emp-ot's docs/lpn-security.md for a large field, whose figures the first
two columns reproduce. Over GF(16) the secret is 9/8 as long, and 15/16 of the noise is not zero.
"""

from math import comb, log2

# Trees, their depth, and the share of the secret that restricted decoding has to keep.
PARAMETER_SETS = [(2400, 9, 0.613), (2800, 10, 0.600), (3800, 11, 0.577), (4200, 12, 0.570)]
ROW_TERMS = 11 * 11


def expand_binomial(coefficient: int, exponent: int, degree: int) -> list[int]:
    """(1 + coefficient z)^exponent, up to z^degree."""
    return [comb(exponent, i) * coefficient**i for i in range(degree + 1)]


def multiply_series(left: list[int], right: list[int]) -> list[int]:
    return [sum(left[j] * right[i - j] for j in range(i + 1)) for i in range(len(left))]


def is_solvable(
    tree_count: int, block_size: int, secret_length: int, degree: int, guess_count: int
) -> bool:
    """Return whether `guess_count` noise-free positions make the system solvable at `degree`."""
    per_tree, remainder = divmod(guess_count, tree_count)
    series = multiply_series(
        multiply_series(
            expand_binomial(block_size - per_tree - 2, remainder, degree),
            expand_binomial(block_size - per_tree - 1, tree_count - remainder, degree),
        ),
        expand_binomial(-1, tree_count * block_size - secret_length - tree_count - 1, degree),
    )
    return min(series) <= 0


def estimate_algebraic_cost(
    tree_count: int, block_size: int, secret_length: int, noise_fraction: float
) -> float:
    """Return log2 of the cost of WXL over sparse rows."""
    costs = []
    for degree in (3, 4, 5):
        candidates = range(30 * tree_count)
        guess_count = next(
            (
                g
                for g in candidates
                if is_solvable(tree_count, block_size, secret_length, degree, g)
            ),
            None,
        )
        if guess_count is not None:
            per_tree, remainder = divmod(guess_count, tree_count)
            log_success = remainder * log2(1 - noise_fraction * (per_tree + 1) / block_size)
            log_success += (tree_count - remainder) * log2(
                1 - noise_fraction * per_tree / block_size
            )
            costs.append(
                log2(3 * ROW_TERMS) + 2 * log2(comb(secret_length + degree, degree)) - log_success
            )
    return min(costs)


def estimate_restricted_cost(kept_length: float, block_size: int, noise_fraction: float) -> float:
    """Return log2 of the cost of elimination on the samples within a subset of the secret."""
    return log2(30 * kept_length**2) - kept_length * log2(1 - noise_fraction / block_size)


def main() -> None:
    print("trees depth | large field: algebraic restricted | GF(16): algebraic restricted")
    for tree_count, depth, share in PARAMETER_SETS:
        block_size = 1 << depth
        costs = []
        for secret_length, noise_fraction in [(128 * block_size, 1.0), (144 * block_size, 15 / 16)]:
            costs += [
                estimate_algebraic_cost(tree_count, block_size, secret_length, noise_fraction),
                estimate_restricted_cost(share * secret_length, block_size, noise_fraction),
            ]
        print(f"{tree_count:5} {depth:5}", *(f"{cost:16.1f}" for cost in costs))


if __name__ == "__main__":
    main()
