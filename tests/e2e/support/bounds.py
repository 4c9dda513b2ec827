"""Holding a report's bounds against the truth."""


def assert_near_bounds(row, key, truth):
    """They are to miss one truth in 20, but not by half their width."""
    low, high = row["bounds"].get(key, [row[key]] * 2)
    slack = max((high - low) / 2, truth / 50)
    assert low - slack <= truth <= high + slack, (row.get("name"), key, truth, row[key], low, high)
