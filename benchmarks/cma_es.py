"""CMA-ES, with the default weights and rates of Hansen's tutorial (arXiv 1604.00772), for a noisy cost."""

from collections.abc import Callable, Iterator

import numpy as np


def search(
    costs: Callable[[np.ndarray, int], np.ndarray],
    start: np.ndarray,
    step: float,
    population: int,
    generations: int,
    seed: int,
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each generation's mean, and the median cost of its candidates.

    Args:
        costs: From candidates [population, dimension] and the generation's number. Only their order matters.
        step: The first standard deviation.
    """
    random, mean, size, parents = np.random.default_rng(seed), np.array(start, float), len(start), population // 2
    weights = np.log(parents + 0.5) - np.log(np.arange(1, parents + 1))
    weights /= weights.sum()
    mass = 1 / (weights**2).sum()
    step_rate, path_rate = (mass + 2) / (size + mass + 5), (4 + mass / size) / (size + 4 + 2 * mass / size)
    rank_one = 2 / ((size + 1.3) ** 2 + mass)
    rank_many = min(1 - rank_one, 2 * (mass - 2 + 1 / mass) / ((size + 2) ** 2 + mass))
    damping = 1 + step_rate + 2 * max(0, np.sqrt((mass - 1) / (size + 1)) - 1)
    usual_length = np.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
    covariance, step_path, path = np.eye(size), np.zeros(size), np.zeros(size)
    for generation in range(generations):
        variances, axes = np.linalg.eigh(covariance)
        normals = random.standard_normal((population, size))
        moves = normals @ (axes * np.sqrt(variances)) @ axes.T
        found = costs(mean + step * moves, generation)
        best = np.argsort(found)[:parents]
        move = weights @ moves[best]
        mean = mean + step * move
        step_path += np.sqrt(step_rate * (2 - step_rate) * mass) * weights @ normals[best] - step_rate * step_path
        path += np.sqrt(path_rate * (2 - path_rate) * mass) * move - path_rate * path
        covariance *= 1 - rank_one - rank_many
        covariance += rank_one * np.outer(path, path) + rank_many * (moves[best].T * weights) @ moves[best]
        step *= np.exp(step_rate / damping * (np.linalg.norm(step_path) / usual_length - 1))
        yield mean, float(np.median(found))
