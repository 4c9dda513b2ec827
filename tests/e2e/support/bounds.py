"""Holding a report's bounds against the truth."""


def assert_near_bounds(row, key, truth):
    """They are to miss one truth in 20, but not by half their width."""
    low, high = row["bounds"].get(key, [row[key]] * 2)
    slack = max((high - low) / 2, truth / 50)
    assert low - slack <= truth <= high + slack, (row.get("name"), key, truth, row[key], low, high)


def at_most(row, key):
    """The upper bound, which a figure has even where it is too uncertain to be shown."""
    return row["bounds"][key][1] if key in row["bounds"] else row[key]


def at_least(row, key):
    return row["bounds"][key][0] if key in row["bounds"] else row[key]
