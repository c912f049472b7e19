"""A page per job: every sentence, table and chart, made from frames and typed figures."""
