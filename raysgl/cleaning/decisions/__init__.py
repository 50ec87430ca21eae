"""The user's decisions, and the one function from findings, a policy and decisions to actions."""
