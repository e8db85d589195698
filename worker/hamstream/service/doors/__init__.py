"""The doors: ways to ask a scorer for a verdict and wait for it, by milter or by HTTP."""
