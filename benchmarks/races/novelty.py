from functools import partial

import numpy as np

import centroidal
from centroidal import Labeller

from .. import datasets, novel_rows
from ..cases import check
from ..timing import cells, duration, header, race

SEEDS = 3
EARLIER = {"scales": False, "residual": False}


def rates(score, fresh, novel):
    """The share of novel rows above the fresh rows' 99th percentile, and the AUROC."""
    from sklearn.metrics import roc_auc_score

    usual, new = score(fresh), score(novel)
    truth = np.arange(len(usual) + len(new)) >= len(usual)
    return np.mean(new > np.quantile(usual, 0.99)), roc_auc_score(truth, np.append(usual, new))


def of_models(case, **options):
    """Means over seeds."""
    found = []
    for seed in range(SEEDS):
        model = Labeller.fit(case.train, case.clusters, random_state=seed, **case.options | options)
        found.append(
            rates(lambda X, m=model: m.label(X, diagnostics=True)[1], case.fresh, case.novel)
        )
    return np.mean(found, axis=0)


def of_peers(case):
    from sklearn.covariance import LedoitWolf

    mahalanobis = LedoitWolf().fit(np.float64(case.train)).mahalanobis
    for score in (mahalanobis, lambda X: centroidal.nearest(X, case.train)[1][:, 0]):
        yield rates(score, case.fresh, case.novel)


def worst_cluster(train, fresh, clusters, **options):
    """The false alarms overall, and in the worst cluster with 300 calibration rows."""
    model = Labeller.fit(train, clusters, random_state=0, **options)
    winners, flagged = model.nearest(fresh)[0][:, 0], model.label(fresh) < 0
    sizes = np.bincount(winners)
    large = sizes * model.notes["calibration_rows"] / len(fresh) >= 300
    return (
        f"{flagged.mean():.1%}, {(np.bincount(winners, flagged)[large] / sizes[large]).max():.1%}"
    )


def cost(name, model, plain, rows):
    times = race(
        {"ours": partial(model.label, rows), "our plain": partial(plain.label, rows)}, 5, 0.3
    )
    return cells(
        name, *map(duration, times.values()), f"{times['ours'] / times['our plain'] - 1:+.0%}"
    )


def table():
    yield header(
        "caught at 1% false alarms (AUROC)",
        "one threshold, no residual",
        "default",
        "`whiten=True`",
        "Mahalanobis",
        "one nearest neighbour",
    )
    for case in novel_rows.cases():
        found = [of_models(case, **options) for options in (EARLIER, {}, {"whiten": True})]
        pairs = (f"{caught:.0%} ({auroc:.3f})" for caught, auroc in [*found, *of_peers(case)])
        yield cells(f"{case.name}, K={case.clusters}", *pairs)

    yield "\n" + header(
        "false alarms: overall, and in the worst large cluster", "one threshold", "default"
    )
    for source, width, clusters, count in [
        ("soap", 21, 16, 100_000),
        ("patch_axes", 21, 64, 500_000),
        ("tokens", 384, 32, 250_000),
    ]:
        train, fresh = np.split(datasets.rows(source, width, count, np.float32), [count * 3 // 5])
        found = (worst_cluster(train, fresh, clusters, **options) for options in (EARLIER, {}))
        yield cells(f"{source} by {width}, K={clusters}", *found)

    yield "\n" + header("labelling", "with", "without", "extra")
    for source, width, clusters, count in [
        ("pixels", 3, 16, 2_000_000),
        ("soap", 21, 256, 1_000_000),
        ("text", 384, 1024, 30_000),
    ]:
        rows = datasets.rows(source, width, count, np.float32)
        model = Labeller.fit(rows, clusters, effort="quick", random_state=0)
        plain = Labeller(model.centers).calibrate(rows[:20_000])
        check(plain.label(rows), rows, plain.centers, plain.lambda_open)
        yield cost(f"scales, {source} {count:,} by {width}, K={clusters:,}", model, plain, rows)
    for name, rows, axes in [
        ("SOAP descriptors", datasets.soap_descriptors(), 21),
        ("patches", datasets.rows("patches", 128, 100_000, np.float32), 16),
    ]:
        fit = partial(Labeller.fit, rows, 256, pca=axes, effort="quick", random_state=0)
        yield cost(
            f"residual, {name} {len(rows):,} by {rows.shape[1]} to {axes}, K=256",
            fit(),
            fit(residual=False),
            rows,
        )
