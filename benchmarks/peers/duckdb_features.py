"""A dozen day-7 features and the day-180 label in DuckDB SQL: EVENTS OUTPUT.parquet."""

import sys

import duckdb

# The quickest way for each: CSV is parsed once and kept, and Parquet is scanned at each use.
READING = {
    "csv": {
        "keeping": "MATERIALIZED",
        "events": "read_csv($source, types = {'user_id': 'VARCHAR', 'revenue': 'DOUBLE'})",
    },
    "parquet": {"keeping": "NOT MATERIALIZED", "events": "read_parquet($source)"},
}

QUERY = """
WITH events AS {keeping} (
    SELECT user_id, timestamp::DATE AS day, event, revenue, level, country
    FROM {events}
),
installs AS MATERIALIZED (
    SELECT user_id, min(day) AS install_date, max(day) AS last_day FROM events GROUP BY user_id
),
aged AS (SELECT *, day - install_date AS age FROM events JOIN installs USING (user_id)),
labels AS (
    SELECT user_id, sum(revenue) AS ltv FROM aged
    WHERE revenue IS NOT NULL AND age <= 180 GROUP BY user_id
),
features AS (
    SELECT
        user_id,
        any_value(install_date) AS install_date,
        any_value(country) AS country,
        coalesce(sum(revenue), 0) AS observed_revenue,
        bit_count(bit_or(1 << age) FILTER (event NOT IN ('push_received', 'refund')))
            AS active_days,
        max(age) FILTER (event NOT IN ('push_received', 'refund')) AS last_active_day,
        count(*) FILTER (event = 'session_start') AS sessions,
        count(*) FILTER (event = 'purchase') AS purchases,
        max(revenue) FILTER (event = 'purchase') AS largest_purchase,
        min(age) FILTER (event = 'purchase') AS first_purchase_day,
        max(age) FILTER (event = 'purchase') AS last_purchase_day,
        count(*) FILTER (event = 'ad_impression') AS ads,
        count(*) FILTER (event = 'gift_sent') AS gifts,
        max(level) AS max_level
    FROM aged WHERE age <= 7 GROUP BY user_id
)
SELECT features.*, if(as_of - install_date >= 180, coalesce(ltv, 0), NULL) AS actual_ltv
FROM features LEFT JOIN labels USING (user_id), (SELECT max(last_day) AS as_of FROM installs)
WHERE as_of - install_date >= 7
"""

if __name__ == "__main__":
    source, output = sys.argv[1:]
    query = QUERY.format(**READING[source.rpartition(".")[2]])
    duckdb.execute(f"COPY ({query}) TO $output", {"source": source, "output": output})
