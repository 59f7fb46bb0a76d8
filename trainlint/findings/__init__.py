"""What a rule is given and what it reports: findings, claims, fixes, suppressions and baselines."""
