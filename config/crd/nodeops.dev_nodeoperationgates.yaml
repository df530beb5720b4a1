---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeoperationgates.nodeops.dev
spec:
  group: nodeops.dev
  names:
    categories:
    - nodeops
    kind: NodeOperationGate
    listKind: NodeOperationGateList
    plural: nodeoperationgates
    shortNames:
    - nopg
    singular: nodeoperationgate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Open")].status
      name: Open
      type: string
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeOperationGate is a standing rule for every operation on the nodes that it selects, whoever created the operation.
          While a gate is closed, those operations do not start, and do not begin to disrupt workloads. Operations that
          have already begun to disrupt workloads run to their end.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says which operations the gate applies to, and when
              it is closed. Every field may be changed.
            properties:
              blackouts:
                description: blackouts are periods during which the gate is closed.
                items:
                  description: Blackout is a period during which a gate is closed.
                  properties:
                    from:
                      description: from is when it begins, such as 2026-12-20T00:00:00Z.
                        If it is unset, the blackout has already begun.
                      format: date-time
                      maxLength: 40
                      type: string
                    reason:
                      description: reason is free text. Operations that wait show
                        it.
                      maxLength: 1024
                      type: string
                    until:
                      description: until is when it ends.
                      format: date-time
                      maxLength: 40
                      type: string
                  required:
                  - until
                  type: object
                  x-kubernetes-validations:
                  - message: until must be later than from
                    rule: '!has(self.from) || self.from < self.until'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              concurrency:
                description: |-
                  concurrency is how many operations may run under this gate at once, across all requests.
                  With pods.groupBy, the limit applies to each group.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              for:
                description: |-
                  for is how long the check must have passed without a break.
                  The time starts again whenever the controller could not observe the check.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in h, m, s or ms, such as 90s
                    or 2h30m, of at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    > duration('0s') && duration(self) <= duration('8760h')
              nodeSelector:
                description: nodeSelector selects the nodes that the gate applies
                  to. The default is every node.
                properties:
                  matchExpressions:
                    description: matchExpressions are requirements that must all be
                      met.
                    items:
                      description: SelectorRequirement relates a label to a set of
                        values.
                      properties:
                        key:
                          description: key is the label's key.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: operator is In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values are the values for In and NotIn. Leave
                            it empty for Exists and DoesNotExist.
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values is required with In and NotIn, and not allowed
                          with Exists and DoesNotExist
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: matchLabels are labels that must all be present with
                      these values.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys
                      rule: self.all(k, k.matches('^([a-z0-9.-]{1,253}/)?[A-Za-z0-9_.-]{1,63}$'))
                type: object
                x-kubernetes-map-type: atomic
              objects:
                description: objects passes while a CEL expression is true for every
                  matching Kubernetes object.
                properties:
                  apiVersion:
                    description: apiVersion is the objects' group and version, such
                      as ceph.rook.io/v1.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  expression:
                    description: |-
                      expression is CEL that must be true for every object, such as object.status.ceph.health == 'HEALTH_OK'.
                      It can use object and now. Hooks and gates can also use node, and a gate that has pods.groupBy can use group.
                    maxLength: 4096
                    minLength: 1
                    type: string
                  kind:
                    description: kind is the objects' kind, such as CephCluster.
                    maxLength: 63
                    pattern: ^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$
                    type: string
                  name:
                    description: |-
                      name limits the check to objects with this name.
                      $NODE is replaced by the node's name, and $GROUP by the name of a gate's pod group.
                    maxLength: 253
                    pattern: ^([-A-Za-z0-9_.:]|[$]NODE|[$]GROUP)+$
                    type: string
                  namespace:
                    description: |-
                      namespace limits the check to one namespace. The default is all namespaces,
                      or the group's namespace in a gate that has pods.groupBy.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  selector:
                    description: selector limits the check to objects with these labels.
                    properties:
                      matchExpressions:
                        description: matchExpressions are requirements that must all
                          be met.
                        items:
                          description: SelectorRequirement relates a label to a set
                            of values.
                          properties:
                            key:
                              description: key is the label's key.
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: operator is In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: values are the values for In and NotIn.
                                Leave it empty for Exists and DoesNotExist.
                              items:
                                description: LabelValue is the value of a label.
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values is required with In and NotIn, and not
                              allowed with Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          description: LabelValue is the value of a label.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: matchLabels are labels that must all be present
                          with these values.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label keys
                          rule: self.all(k, k.matches('^([a-z0-9.-]{1,253}/)?[A-Za-z0-9_.-]{1,63}$'))
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - apiVersion
                - expression
                - kind
                type: object
              pods:
                description: pods limits the gate to nodes that run such pods.
                properties:
                  budgetYields:
                    description: |-
                      budgetYields says that the pods' operator lifts their PodDisruptionBudget during a drain.
                      A budget that allows no disruption is then not reported as one that can never be met.
                    type: boolean
                  groupBy:
                    description: groupBy is a pod label. Each of its values, in each
                      namespace, is a group with its own check and its own concurrency.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                  last:
                    description: last selects pods, such as primaries, whose nodes
                      a request takes after the other nodes of their group.
                    properties:
                      matchExpressions:
                        description: matchExpressions are requirements that must all
                          be met.
                        items:
                          description: SelectorRequirement relates a label to a set
                            of values.
                          properties:
                            key:
                              description: key is the label's key.
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: operator is In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: values are the values for In and NotIn.
                                Leave it empty for Exists and DoesNotExist.
                              items:
                                description: LabelValue is the value of a label.
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values is required with In and NotIn, and not
                              allowed with Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          description: LabelValue is the value of a label.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: matchLabels are labels that must all be present
                          with these values.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label keys
                          rule: self.all(k, k.matches('^([a-z0-9.-]{1,253}/)?[A-Za-z0-9_.-]{1,63}$'))
                    type: object
                    x-kubernetes-map-type: atomic
                  namespace:
                    description: namespace limits the pods to one namespace. The default
                      is all namespaces.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  selector:
                    description: selector selects the pods. The controller watches
                      them, so it must require at least one label.
                    properties:
                      matchExpressions:
                        description: matchExpressions are requirements that must all
                          be met.
                        items:
                          description: SelectorRequirement relates a label to a set
                            of values.
                          properties:
                            key:
                              description: key is the label's key.
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: operator is In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: values are the values for In and NotIn.
                                Leave it empty for Exists and DoesNotExist.
                              items:
                                description: LabelValue is the value of a label.
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values is required with In and NotIn, and not
                              allowed with Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          description: LabelValue is the value of a label.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: matchLabels are labels that must all be present
                          with these values.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label keys
                          rule: self.all(k, k.matches('^([a-z0-9.-]{1,253}/)?[A-Za-z0-9_.-]{1,63}$'))
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: must require a label, with matchLabels, In or Exists;
                        otherwise the controller would watch every pod
                      rule: has(self.matchLabels) && size(self.matchLabels) > 0 ||
                        has(self.matchExpressions) && self.matchExpressions.exists(e,
                        e.operator in ['In', 'Exists'])
                required:
                - selector
                type: object
              prometheus:
                description: prometheus passes while a query returns no series.
                properties:
                  query:
                    description: |-
                      query is PromQL that returns series only when something is wrong, such as job:errors:rate5m > 0.01.
                      In a gate, $NODE is replaced by the node's name, and $GROUP and $NAMESPACE by those of the pod group.
                    maxLength: 4096
                    minLength: 1
                    type: string
                required:
                - query
                type: object
              types:
                description: types are the types of operation that the gate applies
                  to. The default is all but Join.
                items:
                  description: OperationType is what an operation does.
                  enum:
                  - Join
                  - Upgrade
                  - Drain
                  - Decommission
                  - Cycle
                  type: string
                maxItems: 5
                minItems: 1
                type: array
                x-kubernetes-list-type: set
            type: object
            x-kubernetes-validations:
            - message: a gate needs at least one of objects, prometheus, blackouts,
                concurrency, pods.last and pods.budgetYields
              rule: has(self.objects) || has(self.prometheus) || has(self.blackouts)
                || has(self.concurrency) || has(self.pods) && (has(self.pods.last)
                || has(self.pods.budgetYields) && self.pods.budgetYields)
            - message: set only one of prometheus and objects
              rule: '!has(self.prometheus) || !has(self.objects)'
            - message: for needs prometheus or objects
              rule: '!has(self.__for__) || has(self.prometheus) || has(self.objects)'
          status:
            default:
              observedGeneration: 0
            description: status says whether the gate is open, why not, and how many
              operations wait.
            properties:
              checks:
                description: |-
                  checks lists the groups or nodes for which the check does not pass, or has not passed for long enough.
                  A check that has one result for the whole gate has at most one entry.
                items:
                  description: GateCheckStatus says why a gate's check keeps it closed
                    for one group or node.
                  properties:
                    group:
                      description: group is NAMESPACE/VALUE, if the gate has pods.groupBy.
                      maxLength: 127
                      type: string
                    message:
                      description: message gives the details.
                      maxLength: 1024
                      type: string
                    node:
                      description: node is set if the check depends on the node.
                      maxLength: 253
                      type: string
                    reason:
                      description: reason is GateCheckFailing or GateStabilizing.
                      maxLength: 64
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: conditions are Open, Ready and Stalled. A gate is Ready
                  unless it is invalid, so that GitOps tools do not wait for it to
                  open.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: message gives the details.
                maxLength: 1024
                type: string
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              open:
                description: open is false if the gate is closed for any node or group,
                  or if operations wait for its concurrency.
                type: boolean
              reason:
                description: reason says in one word why the gate is closed. It is
                  empty while the gate is open.
                maxLength: 64
                type: string
              waiting:
                description: waiting is how many queued operations the gate holds.
                  Paused operations, and those outside their window, do not count.
                format: int32
                type: integer
              waitingSince:
                description: |-
                  waitingSince is since when operations have waited at the gate while none has started under it.
                  It is unset while none waits, and during a blackout.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
