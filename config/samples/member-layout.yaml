# Moves shop/orders to the layout that its DatabaseCluster lists as 300.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata: {name: orders-layout-300}
spec:
  type: Upgrade
  member: {namespace: shop, name: orders-0}
  upgrade: {layout: 300}
