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
