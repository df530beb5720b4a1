# Optional. Labels each node nodeops.dev/reboot-required=true while it has the
# file /var/run/reboot-required. It reboots nothing: a policy does that.
#
# RBAC cannot say "its own node", so the admission policy does. It goes by the
# account's name alone, and so holds in whichever namespace this is installed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeops-reboot-reporter
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
  - name: is-the-reporter
    expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeops-reboot-reporter.*$')
  variables:
  - {name: label, expression: "'nodeops.dev/reboot-required'"}
  - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
  validations:
  - message: the reboot reporter may change only the node that its token is bound to
    reason: Forbidden
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
  - message: the reboot reporter may change only the label nodeops.dev/reboot-required
    reason: Forbidden
    expression: >-
      variables.labels.all(k, k == variables.label || k in variables.oldLabels && variables.oldLabels[k] == variables.labels[k]) &&
      variables.oldLabels.all(k, k == variables.label || k in variables.labels) &&
      object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}) &&
      object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
      dyn(object.metadata).?ownerReferences.orValue([]) == dyn(oldObject.metadata).?ownerReferences.orValue([]) &&
      object.spec == oldObject.spec
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeops-reboot-reporter
spec:
  policyName: nodeops-reboot-reporter
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeops-reboot-reporter
  namespace: nodeops-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeops-reboot-reporter
rules:
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeops-reboot-reporter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeops-reboot-reporter}
subjects:
- {kind: ServiceAccount, name: nodeops-reboot-reporter, namespace: nodeops-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeops-reboot-reporter
  namespace: nodeops-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodeops-reboot-reporter}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodeops-reboot-reporter}
    spec:
      serviceAccountName: nodeops-reboot-reporter
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - {operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: reporter
        image: localhost/nodeops:dev
        args: [reboot-reporter, --node=$(NODE_NAME), --file=/host/run/reboot-required]
        env:
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        resources:
          requests: {cpu: 1m, memory: 32Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: run, mountPath: /host/run, readOnly: true}
      volumes:
      # The file comes and goes, so its directory is what can be mounted.
      - name: run
        hostPath: {path: /var/run, type: Directory}
