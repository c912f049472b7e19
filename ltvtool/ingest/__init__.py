"""Files to Activity. Only this package sees raw events or a user's own column names.

`inputs.py` is the way in, and `reader.py` takes a log through `files/`, `rows/`, `overlap/`,
`engine/` and `checks/`. docs/architecture.md gives the steps and their terms.
"""
