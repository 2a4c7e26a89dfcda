"""limma's diffSplice: does an exon's fold change differ from that of its gene's other exons?

The exons of a gene share one residual variance, and the genes' variances are moderated. With more than two
classes each is tested against the rest, and Bonferroni's bound joins those tests.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from omicsgpu.differential.least_squares import Estimates
from omicsgpu.differential.voom import moderated_variances
from omicsgpu.study.genes import Genes


@dataclass(frozen=True, eq=False)
class SplicingTests:
    """Only genes of two or more exons are tested.

    Attributes:
        exons: the positions of those genes' exons, which are the rows of `fold_change`, `t` and `p`.
        fold_change, t: exons × contrasts, each exon against the rest of its gene.
        genes: those exons' genes, which are the rows of `f`, `f_p` and `simes_p`.
        f: each gene's largest F of any contrast.
    """

    exons: np.ndarray
    fold_change: np.ndarray
    t: np.ndarray
    p: np.ndarray
    genes: Genes
    f: np.ndarray
    f_p: np.ndarray
    simes_p: np.ndarray


def _of_any_contrast(p: np.ndarray) -> np.ndarray:
    return np.minimum(p.min(axis=1) * p.shape[1], 1)


def _simes(p: np.ndarray, genes: Genes) -> np.ndarray:
    """Each gene's p from its exons'. As in limma the largest is left out, since the others determine it."""
    order = np.lexsort((p, genes.codes))
    codes = genes.codes[order]
    starts = np.cumsum(genes.sizes) - genes.sizes
    ranks = 1 + np.arange(len(p)) - starts[codes]
    n_free = genes.sizes[codes] - 1
    return np.minimum.reduceat(np.where(ranks <= n_free, p[order] * n_free / ranks, 1), starts)


def splicing_tests(estimates: Estimates, degrees: int, all_genes: Genes) -> SplicingTests:
    """From each exon's own fit, on `degrees` degrees of freedom. Some gene must have two exons."""
    pooled = all_genes.sums(estimates.variances) / all_genes.sizes
    variances, prior_degrees = moderated_variances(pooled, degrees * all_genes.sizes)
    is_tested = all_genes.sizes > 1
    exons = np.flatnonzero(is_tested[all_genes.codes])
    genes = Genes.of(all_genes.codes[exons])
    total_degrees = np.minimum(degrees * genes.sizes + prior_degrees, degrees * len(exons))[:, None]

    changes = estimates.contrasts[exons]
    errors = estimates.errors[exons]
    precisions = errors**-2
    shares = precisions / genes.sums(precisions)[genes.codes]
    departures = changes - genes.sums(shares * changes)[genes.codes]
    standardised = departures / (errors * np.sqrt(variances[is_tested])[genes.codes, None])

    t = standardised / np.sqrt(1 - shares)
    p = 2 * special.stdtr(total_degrees[genes.codes], -np.abs(t))
    n_free = genes.sizes[:, None] - 1
    f = genes.sums(standardised**2) / n_free
    return SplicingTests(
        exons=exons,
        fold_change=departures / (1 - shares),
        t=t,
        p=_of_any_contrast(p),
        genes=genes,
        f=f.max(axis=1),
        f_p=_of_any_contrast(special.fdtrc(n_free, total_degrees, f)),
        simes_p=_of_any_contrast(np.column_stack([_simes(column, genes) for column in p.T])),
    )
