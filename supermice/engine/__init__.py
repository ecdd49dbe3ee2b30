"""Settings become a validated plan; the plan runs as chains; the chains become Imputations."""
