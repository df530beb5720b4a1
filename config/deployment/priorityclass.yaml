# Not system-cluster-critical, which some clusters admit only in kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: nodeops
value: 1000000000
description: Lets the nodeops controller find room when it drains its own node.
