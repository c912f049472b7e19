"""The value model: each user's revenue on each day ahead, from all that is known of them.

    histories      users' days as arrays, and the training sample
    baseline       the average user: age curve, calendar and cohort (clock, series, age_curve);
                   `baseline_fit` estimates them
    snapshots      a user as seen on one day, and what followed
    stream         how a user differs from average (credibility, trees, group_effects)
    model          the streams, weighed by their `track_record`
    outlook        the model applied to some users; `newcomers` for those to come
    forecast       a log's revenue by `periods` and by user; `past_error` and `family` check it
    valuation      users and, in `next_install`, an install, priced for the other families

Every curve comes from `smoothing`, and every tuned number stands in `constants`.
"""
