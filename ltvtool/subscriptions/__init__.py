"""The contractual model: who renews, and what they will be billed."""
