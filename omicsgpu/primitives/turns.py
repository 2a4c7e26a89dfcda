"""Merging ranked lists by turns."""

import numpy as np

from omicsgpu.device.jit import compiled


@compiled()
def take_turns(lists: np.ndarray, taken_by: np.ndarray, panels: np.ndarray) -> None:
    """Fill each problem's panel from its lists (problems × lists × features), up to their negative padding.

    `taken_by` has a place for each feature, and starts negative.
    """
    n_problems, n_lists, length = lists.shape
    for problem in range(n_problems):
        cursors = np.zeros(n_lists, np.int64)
        for turn in range(length):
            if lists[problem, 0, turn] < 0:
                break
            number = turn % n_lists
            while taken_by[lists[problem, number, cursors[number]]] == problem:
                cursors[number] += 1
            feature = lists[problem, number, cursors[number]]
            panels[problem, turn] = feature
            taken_by[feature] = problem
