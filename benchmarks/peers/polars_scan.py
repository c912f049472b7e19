"""The floor for any reader: parse every cell of EVENTS with polars, and keep nothing."""

import sys

import polars as pl

if __name__ == "__main__":
    source = sys.argv[1]
    is_csv = source.endswith(".csv")
    rows = pl.scan_csv(source, infer_schema=False) if is_csv else pl.scan_parquet(source)
    for _ in rows.collect_batches():
        pass
