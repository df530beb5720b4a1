# Shrinks one rack to two members, last member first. With type: Join, it grows the rack.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata: {name: shrink-events-a}
spec:
  database: {namespace: shop, name: events, rack: events-a, replicas: 2}
  template: {type: Decommission}
