"""From overrides to jobs: composing, sweeps, workers and clusters."""
