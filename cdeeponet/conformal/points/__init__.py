"""Where a band holds: what calibration observed, and what that says about other points."""
