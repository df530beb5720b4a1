apiVersion: v2
name: nodeops
description: Joins, upgrades, drains, decommissions and cycles the nodes of a cluster
type: application
home: https://github.com/nodeops-dev/nodeops
kubeVersion: ">=1.32.0-0"
# make release sets both.
version: 0.0.0
appVersion: dev
