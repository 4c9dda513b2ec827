"""Holding a report's bounds against the truth."""


def bounds_of(row, key):
    """A figure that is too uncertain to be shown has them too, unless its estimate is 0."""
    outer, _, cause = key.partition(".")
    value = (row[outer] or {}).get(cause) if cause else row[outer]
    return row["bounds"].get(key, [value or 0] * 2)


def at_least(row, key):
    return bounds_of(row, key)[0]


def at_most(row, key):
    return bounds_of(row, key)[1]


def assert_near_bounds(row, key, truth):
    """They are to miss one truth in 20, but not by half their width."""
    low, high = bounds_of(row, key)
    slack = max((high - low) / 2, truth / 50)
    assert low - slack <= truth <= high + slack, (row.get("name"), key, truth, low, high)
