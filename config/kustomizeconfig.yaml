# Lets an overlay's "namespace:" reach the roles for people and the FlowSchema, which name the namespace.
nameReference:
- kind: Namespace
  fieldSpecs:
  - {kind: ClusterRole, path: rules/resourceNames}
  - {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/namespace}
  - {kind: FlowSchema, path: spec/rules/resourceRules/namespaces}
# Lets "namePrefix:" reach the bindings. A binding that names no policy would allow everything.
- kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - {kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
