"""The float64 definitions, written naively. Imports nothing from the package."""

import numpy as np


def wide(array):
    return np.ascontiguousarray(array, dtype=np.float64)


def squared_distances(rows, centers):
    rows, centers = wide(rows).reshape(-1, np.shape(rows)[-1]), wide(centers)
    step = max(2**20 // centers.size, 1)
    with np.errstate(all="ignore"):
        parts = [
            ((rows[at : at + step, None, :] - centers) ** 2).sum(axis=-1)
            for at in range(0, max(len(rows), 1), step)
        ]
    return np.concatenate(parts)


def least(values, k):
    order = values.argsort(axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(values, order, axis=1)


def nearest(rows, centers, k=1):
    return least(squared_distances(rows, centers), k)


def rule(order, s, lambda_open=np.inf, local_of_old=None, offset=0):
    winner = order[:, 0] if local_of_old is None else np.asarray(local_of_old)[order[:, 0]]
    s1, s2 = s[:, 0], s[:, 1] if s.shape[1] > 1 else np.inf
    with np.errstate(all="ignore"):
        q = s1 / lambda_open
        return np.where(q > 1, -1, winner + offset), q - 1, np.sqrt(s2) - np.sqrt(s1)


def label(rows, centers, *args):
    results = rule(*nearest(rows, centers, 2), *args)
    return tuple(result.reshape(np.shape(rows)[:-1]) for result in results)


def expectile_losses(rows, centers, indices):
    t = wide(rows)[:, None, :] - wide(centers)
    s, p = (t * t).sum(axis=-1), (t * indices).sum(axis=-1)
    return (s + np.sqrt(s) * p) / 2


def product_in_order(rows, matrix):
    total = np.zeros((len(rows), matrix.shape[1]))
    for j in range(len(matrix)):
        total += wide(rows)[:, j, None] * matrix[j]
    return total


def unit_rows(rows):
    return wide(rows) / np.sqrt((wide(rows) ** 2).sum(axis=-1, keepdims=True))


def best_response(rows, assignments, centers, indices, radius, gram):
    result = np.array(indices)
    for k, center in enumerate(centers):
        t = rows[assignments == k] - center
        skew = np.sqrt(((t @ gram) * t).sum(axis=1)) @ t
        if skew.any():
            result[k] = -radius * skew / np.sqrt(skew @ gram @ skew)
    return result


def in_model_space(rows, model):
    """A model's rows, centres and indices, where its distances are plain ones."""
    centers, indices, factor = wide(model["centers"]), model.get("indices"), model.get("factor")
    matrix, origin, rows = model.get("embed_op"), model.get("residual_origin"), wide(rows)
    if origin is not None:
        matrix, centers = (np.column_stack([a, np.zeros(len(a))]) for a in (matrix, centers))
        indices = None if indices is None else np.column_stack([indices, np.zeros(len(indices))])
        if model.get("normalize"):
            rest = origin - product_in_order(product_in_order(origin[None], matrix), matrix.T)
            matrix[:, -1], origin = unit_rows(rest)[0], 0 * origin
        z, image = product_in_order(rows, matrix), product_in_order(origin[None], matrix)
        lost = ((rows - origin) ** 2).sum(axis=-1) - ((z - image) ** 2).sum(axis=-1)
        rows = np.column_stack([z[:, :-1], np.sqrt(np.maximum(lost, 0))])
        kept, factor = (
            factor,
            np.diag([1.0] * len(z.T[1:]) + [model.get("residual_weight", 1) ** 0.5]),
        )
        if kept is not None:
            factor[:-1, :-1] = kept if kept.ndim == 2 else np.diag(kept)
    elif matrix is not None:
        rows = product_in_order(rows, matrix)
    if model.get("normalize"):
        rows = unit_rows(rows)
    if factor is None:
        return rows, centers, indices
    factor = factor if factor.ndim == 2 else np.diag(factor)
    return [a if a is None else product_in_order(a, factor) for a in (rows, centers, indices)]


def model_nearest(rows, model, k):
    rows, centers, indices = in_model_space(rows, model)
    return (
        nearest(rows, centers, k)
        if indices is None
        else least(expectile_losses(rows, centers, indices), k)
    )


def model_label(rows, model):
    order, s = model_nearest(rows, model, 2)
    scales = model.get("scales", np.ones(len(model["centers"])))
    return rule(order, s, model["lambda_open"] * scales[order[:, 0]])


def picks(rows, model, n):
    order, s = model_nearest(rows, model, 1)
    points, _, indices = in_model_space(rows, model)
    scales = model.get("scales", np.ones(len(model["centers"])))[order[:, 0]]
    costs = np.where(s[:, 0] > model["lambda_open"] * scales, s[:, 0], 0)
    chosen = []
    while len(chosen) < n and costs.any():
        chosen.append(int((costs / scales).argmax()))
        squares = squared_distances(points, points[chosen[-1:]])[:, 0]
        costs = np.minimum(costs, squares if indices is None else squares / 2)
    return chosen


def representatives(rows, model, n):
    labels, s = model_label(rows, model)[0], model_nearest(rows, model, 1)[1][:, 0]
    order = s.argsort(kind="stable")
    return [[*order[labels[order] == k], *[-1] * n][:n] for k in range(len(model["centers"]))]


def near_duplicates(rows, threshold, labels=None):
    near = np.tril(squared_distances(rows, rows) <= threshold, -1)
    if labels is not None:
        near &= labels[:, None] == labels
    return np.where(near.any(axis=1), near.argmax(axis=1), -1)
