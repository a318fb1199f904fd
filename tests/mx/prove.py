"""`make prove`: Z3 confirms the bounds that the library has, for many trees.

For fixed scale codes, it must find no elements on which the direct and the factored form differ on
a bound, and some one exponent beyond. Those must then differ in `mx.block_dot` too. It goes in two
steps, which keeps the arithmetic linear:

1. Scaling an element is exact for the codes that the library allows, and for no others.
2. So a leaf of the direct form is a product of two elements, scaled and rounded once.

The model knows binary32, and nothing of the condition. A number is an integer times a power of two
that is fixed when the formula is built, so a rounding is a division with a remainder.
"""

import dataclasses

import z3

from tests.mx.witnesses import CONFIGURATIONS
from tpusim import mx

BIAS = 127
HALVES = [0, 1, 2, 3, 4, 6, 8, 12]  # What the E2M1 codes 0 to 7 mean.
#: For each size of a product, in quarters, two codes that give it.
FACTORS = {x * y: (a, b) for a, x in enumerate(HALVES) for b, y in enumerate(HALVES)}
#: To show that a difference exists, a search among some products will do, and is far quicker.
EXTREMES = [0, 1, max(FACTORS)]


@dataclasses.dataclass(frozen=True)
class Number:
    """`count * 2^unit`, unless it is infinite. A NaN is infinite in both directions."""

    count: z3.ArithRef
    unit: int
    most: int  # A bound on `abs(count)`.
    minus_zero: z3.BoolRef
    plus_infinite: z3.BoolRef
    minus_infinite: z3.BoolRef

    def is_infinite(self):
        return z3.Or(self.plus_infinite, self.minus_infinite)

    def times_power(self, exponent):
        return dataclasses.replace(self, unit=self.unit + exponent)


class Binary32:
    """Builds formulas, and gives its solver the facts that define their variables."""

    def __init__(self, flush_to_zero):
        self.solver = z3.SimpleSolver()
        self.solver.set(timeout=300_000)
        self.flush_to_zero = flush_to_zero

    def example_of(self, claim):
        """A model, or None if Z3 proves that there is none."""
        answer = self.solver.check(claim)
        assert answer != z3.unknown, f"Z3 gave up: {self.solver.reason_unknown()}"
        return self.solver.model() if answer == z3.sat else None

    def any_of(self, sizes, unit):
        """One of `sizes`, with either sign."""
        count, most, never = z3.FreshInt(), max(sizes), z3.BoolVal(False)
        self.solver.add(z3.Or([count == sign * size for size in sizes for sign in (1, -1)]))
        # This follows from the cases, but without it Z3 would try each combination of them.
        self.solver.add(count >= -most, count <= most)
        return Number(count, unit, most, z3.And(count == 0, z3.FreshBool()), never, never)

    def nearest_even(self, count, step, most):
        """`count / step`, rounded. It is at most `most` in size."""
        pairs, rest = z3.FreshInt(), z3.FreshInt()
        self.solver.add(
            count == 2 * step * pairs + rest, rest >= 0, rest < 2 * step, pairs >= -most, pairs <= most
        )
        return 2 * pairs + z3.If(2 * rest <= step, 0, z3.If(2 * rest < 3 * step, 1, 2))

    def rounded(self, x):
        assert x.most < 2**24, "the significand is too short for this, which the model leaves out"
        count, unit, most = x.count, x.unit, x.most
        if unit < -149:
            step = 2 ** (-149 - unit)
            unit, most = -149, -(-most // step)
            count = self.nearest_even(count, step, most)
        if self.flush_to_zero and unit < -126:
            count = z3.If(z3.Abs(count) < 2 ** (-126 - unit), 0, count)
        limit, finite = 2 ** max(128 - unit, 0), z3.Not(x.is_infinite())
        return Number(
            count,
            unit,
            most,
            z3.Or(x.minus_zero, z3.And(x.count < 0, count == 0)),
            z3.Or(x.plus_infinite, z3.And(finite, count >= limit)),
            z3.Or(x.minus_infinite, z3.And(finite, count <= -limit)),
        )

    def add(self, x, y):
        assert x.unit == y.unit
        exact = Number(
            x.count + y.count,
            x.unit,
            x.most + y.most,
            z3.And(x.minus_zero, y.minus_zero),
            z3.Or(x.plus_infinite, y.plus_infinite),
            z3.Or(x.minus_infinite, y.minus_infinite),
        )
        return self.rounded(exact)


def differ(x, y):
    assert x.unit == y.unit
    return z3.Or(
        x.plus_infinite != y.plus_infinite,
        x.minus_infinite != y.minus_infinite,
        z3.And(z3.Not(x.is_infinite()), z3.Or(x.count != y.count, x.minus_zero != y.minus_zero)),
    )


def scaling_is_exact(code, flush_to_zero):
    f32 = Binary32(flush_to_zero)
    exact = f32.any_of(HALVES, -1).times_power(code - BIAS)
    return f32.example_of(differ(f32.rounded(exact), exact)) is None


def leaves_of(tree):
    return 1 if isinstance(tree, int) else sum(map(leaves_of, tree))


def find_difference(tree, scale_a, scale_b, flush_to_zero, sizes=FACTORS):
    """The codes of two blocks on which the forms differ, or None if Z3 proves that there are none."""
    assert scaling_is_exact(scale_a, flush_to_zero) and scaling_is_exact(scale_b, flush_to_zero)
    f32 = Binary32(flush_to_zero)
    products = [f32.any_of(sizes, -2) for _ in range(leaves_of(tree))]

    def total(node, exponent):
        if isinstance(node, int):
            return f32.rounded(products[node].times_power(exponent))
        return f32.add(total(node[0], exponent), total(node[1], exponent))

    exponent = scale_a + scale_b - 2 * BIAS
    model = f32.example_of(differ(total(tree, exponent), f32.rounded(total(tree, 0).times_power(exponent))))
    if model is None:
        return None
    a, b = [], []
    for product in products:
        count = model.eval(product.count, True).as_long()
        is_negative = count < 0 or z3.is_true(model.eval(product.minus_zero, True))
        a.append(FACTORS[abs(count)][0] + 8 * is_negative)
        b.append(FACTORS[abs(count)][1])
    return a, b


def confirm_codes(flush_to_zero):
    """Returns the lowest and the highest code."""
    exact = [code for code in range(255) if scaling_is_exact(code, flush_to_zero)]
    partners = {code: 227 if code < BIAS else 27 for code in range(255)}  # The sum is then in range.
    allowed = [c for c in partners if mx.hoist_is_safe([0, 1], c, partners[c], flush_to_zero=flush_to_zero)]
    assert exact == allowed
    return exact[0], exact[-1]


def confirm_exponents(tree, flush_to_zero):
    """Returns the lowest and the highest sum of the two exponents."""

    def codes(exponent):
        return BIAS + exponent // 2, BIAS + exponent - exponent // 2

    safe = [e for e in range(-200, 200) if mx.hoist_is_safe(tree, *codes(e), flush_to_zero=flush_to_zero)]
    for at, beyond in ((safe[0], safe[0] - 1), (safe[-1], safe[-1] + 1)):
        found = find_difference(tree, *codes(at), flush_to_zero)
        assert found is None, f"the forms differ at exponent {at}: {found}"
        found = find_difference(tree, *codes(beyond), flush_to_zero, EXTREMES)
        assert found is not None, f"the forms agree at exponent {beyond}"
        direct, factored = mx.block_dot(tree, *found, *codes(beyond), flush_to_zero=flush_to_zero)
        assert direct.tobytes() != factored.tobytes(), f"Z3's blocks {found} do not differ in block_dot"
    return safe[0], safe[-1]


def sequential(n):
    return 0 if n == 1 else [sequential(n - 1), n - 1]


def balanced(n, first=0):
    left = (n + 1) // 2
    return first if n == 1 else [balanced(left, first), balanced(n - left, first + left)]


def main():
    # Beside those of the witnesses, trees on both sides of each step of the upper bound.
    named = [(c["shape"], c["tree"]) for c in CONFIGURATIONS]
    named += [("sequential", sequential(n)) for n in (5, 9, 15, 29, 30)]
    named += [("balanced", balanced(n)) for n in (6, 7, 14, 15, 28, 29)]
    trees = {str(tree): (shape, tree) for shape, tree in named}
    for flush_to_zero in (True, False):
        print(
            "Flush to zero" if flush_to_zero else "Gradual underflow", "codes", confirm_codes(flush_to_zero)
        )
        for shape, tree in trees.values():
            bounds = confirm_exponents(tree, flush_to_zero)
            print(f"  {shape:12} {leaves_of(tree):2} leaves: exponents {bounds}", flush=True)
    print(f"Z3 confirms both bounds for {len(trees)} trees, with either underflow.")


if __name__ == "__main__":
    main()
