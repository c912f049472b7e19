"""Each customer's value: the forecast model's second table, evaluated in its own way."""

from dataclasses import replace

from ltvtool.jobs.families import forecast
from ltvtool.report.pages.forecast.customers import PAGES
from ltvtool.value.customer_family import CustomerFamily

JOBS = replace(forecast.JOBS, family=CustomerFamily(), pages=PAGES)
