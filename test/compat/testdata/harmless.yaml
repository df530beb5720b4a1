# Findings against baseline.json that break nobody, each as FINDING: why. A release empties this file.
