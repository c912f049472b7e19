"""The reports of P(alive). `page.py` joins the sections that the other modules word."""
