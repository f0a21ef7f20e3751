"""The linear path: a ridge regression on blocks of features, its penalties, and the calibration of its scores."""
