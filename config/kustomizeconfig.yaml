# Lets an overlay's "namespace:" reach the roles for people, which name the namespace.
nameReference:
- kind: Namespace
  fieldSpecs:
  - {kind: ClusterRole, path: rules/resourceNames}
