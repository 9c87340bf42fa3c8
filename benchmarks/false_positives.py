"""How often a 2 × 2 test finds an effect of b at 0.05 when only a has one, in 10,000 seeded studies.

python benchmarks/false_positives.py
"""

import numpy as np
from vplab_analysis.statistics.anova import Factorial

CASES = {
    "cells of 9, 3, 4 and 8, normal": ((9, 3, 4, 8), lambda a, noise: 3 * a + noise),
    "cells of 20, log-normal": ((20, 20, 20, 20), lambda a, noise: np.exp(2 * a + noise)),
    "cells of 9, 3, 4 and 8, log-normal": ((9, 3, 4, 8), lambda a, noise: np.exp(2 * a + 0.5 * noise)),
}


def main():
    for name, (sizes, draw) in CASES.items():
        a = np.repeat([1, 1, 0, 0], sizes)
        b = np.repeat([0, 1, 0, 1], sizes)
        design = Factorial({"a": a, "b": b})
        studies = draw(a, np.random.default_rng(0).normal(size=(10_000, len(a))))
        tests = {"Welch": design.welch_test, "plain": design.test, "ART": design.art_test}
        rates = {label: np.mean([test("b", y)["p"] <= 0.05 for y in studies]) for label, test in tests.items()}
        print(f"{name}: " + ", ".join(f"{label} {rate:.1%}" for label, rate in rates.items()))


if __name__ == "__main__":
    main()
