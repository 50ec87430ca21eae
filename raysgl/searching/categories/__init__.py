"""The paper's protocol: train on one category, and test against the others."""
