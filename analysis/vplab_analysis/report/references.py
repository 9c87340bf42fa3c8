"""The papers that a report may cite."""

from enum import Enum


class Citation(Enum):
    """A citation, with its entry in the list of references."""

    BISCIONE = (
        "Biscione and Bowers (2022)",
        "Biscione, V., & Bowers, J. S. (2022). Learning online visual invariances for novel objects via supervised and "
        "self-supervised training. Neural Networks.",
    )
    COCHRANE = (
        "Cochrane (2020)",
        "Cochrane, A. (2020). TEfits: Nonlinear regression for time-evolving indices. Journal of Open Source Software, "
        "5(52), 2535.",
    )
    HOLM = (
        "Holm (1979)",
        "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of Statistics, "
        "6, 65–70.",
    )
    JOHANSEN = (
        "Johansen (1980)",
        "Johansen, S. (1980). The Welch-James approximation to the distribution of the residual sum of squares in a "
        "weighted linear regression. Biometrika, 67, 85–92.",
    )
    JONES = (
        "Jones (2019)",
        "Jones, P. R. (2019). A note on detecting statistical outliers in psychophysical data. Attention, Perception, "
        "& Psychophysics, 81, 1189–1196.",
    )
    LI = (
        "Li et al. (2020)",
        "Li, Q., Joo, S. J., Yeatman, J. D., & Reinecke, K. (2020). Controlling for participants’ viewing distance in "
        "large-scale, psychophysical online experiments using a virtual chinrest. Scientific Reports, 10, 904.",
    )
    MANENTI = (
        "Manenti, Dizaji and Schwiedrzik (2023)",
        "Manenti, G. L., Dizaji, A. S., & Schwiedrzik, C. M. (2023). Variability in training unlocks generalization in "
        "visual perceptual learning through invariant representations. Current Biology.",
    )
    WATSON = (
        "Watson (2017)",
        "Watson, A. B. (2017). QUEST+: A general multidimensional Bayesian adaptive psychometric method. Journal of "
        "Vision, 17(3), 10.",
    )
    WOBBROCK = (
        "Wobbrock et al. (2011)",
        "Wobbrock, J. O., Findlater, L., Gergle, D., & Higgins, J. J. (2011). The aligned rank transform for "
        "nonparametric factorial analyses using only ANOVA procedures. Proceedings of CHI 2011, 143–146.",
    )

    def __str__(self) -> str:
        """Return the citation, as it stands in a sentence."""
        return str(self.value[0])

    @property
    def entry(self) -> str:
        """The full reference."""
        return str(self.value[1])
