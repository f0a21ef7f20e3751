"""What the stages hand on: scans, graphs, targets and subjects, with the one check of each."""
