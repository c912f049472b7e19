"""Give each column its role, and turn raw rows into typed ones."""
