"""How good any network is on a split: matching, scores, thresholds and the page of errors."""
