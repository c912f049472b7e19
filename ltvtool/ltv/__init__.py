"""LTV through a horizon, from a user's first days: the value model's view at a window.

    training/     fits a model, checks it on an earlier date, and fits the baselines
    correction/   what the window's features add to the value model
    models/       the saved model, which scores a table

The modules beside these sum its predictions by group, and compare them with what happened.
"""
