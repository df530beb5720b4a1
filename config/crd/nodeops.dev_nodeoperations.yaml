---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeoperations.nodeops.dev
spec:
  group: nodeops.dev
  names:
    categories:
    - nodeops
    kind: NodeOperation
    listKind: NodeOperationList
    plural: nodeoperations
    shortNames:
    - nop
    singular: nodeoperation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec['node','pool','member.name']
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.labels.nodeops\.dev/request
      name: Request
      priority: 1
      type: string
    - jsonPath: .status.requestedBy.name
      name: Requested By
      priority: 1
      type: string
    - jsonPath: .status.requestedBy.verification
      name: Verification
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeOperation joins, upgrades, drains, decommissions or replaces one node or one database member.
          It moves through a series of phases, says in its status why it waits, and rolls back if it fails.
          Deleting an unfinished operation cancels it. Deleting a finished one changes nothing.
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
            description: |-
              spec says what to do, and to which target. A field cannot be
              changed after creation, unless its description says so.
            properties:
              cancel:
                description: |-
                  cancel rolls the operation back, unless it has passed its point of no
                  return. It works on a paused operation too. Can be set while the operation runs, and cannot be unset.
                type: boolean
              cycle:
                description: cycle says whether a Cycle adds the new node before it
                  removes the old one.
                properties:
                  surge:
                    description: |-
                      surge, the default, brings the replacement into service before the old
                      node is drained. With false, the old machine is terminated first.
                    type: boolean
                type: object
              decommission:
                description: decommission says what the Decommission of a database
                  member may delete.
                properties:
                  deleteVolumes:
                    description: |-
                      deleteVolumes deletes the member's PersistentVolumeClaims after it has left the database. By default they are
                      kept, even if the StatefulSet's retention policy would delete them.
                    type: boolean
                  removeDead:
                    description: |-
                      removeDead allows the removal of a member that does not respond, by asking another member to remove it. Data
                      that was only on the dead member is lost.
                    type: boolean
                type: object
              drain:
                description: drain says how pods leave the node.
                properties:
                  awaitWorkloads:
                    description: |-
                      awaitWorkloads makes the operation wait, before it ends, until every ReplicaSet and StatefulSet that lost a pod
                      has all of its replicas Ready again.
                    type: boolean
                  evictUnmanaged:
                    description: |-
                      evictUnmanaged evicts pods that have no controller and match no rule. Nothing creates such a pod again, so by
                      default it blocks the drain. Can be changed while the operation runs.
                    type: boolean
                  gracePeriodSeconds:
                    description: gracePeriodSeconds overrides the termination grace
                      period of each evicted pod.
                    format: int64
                    maximum: 604800
                    minimum: 1
                    type: integer
                  loadBalancerDelay:
                    description: |-
                      loadBalancerDelay gives load balancers time to stop using the node. The node is excluded from them when it is
                      cordoned, and the drain does not end until this much time has passed since then.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 1h
                      rule: duration(self) <= duration('1h')
                    - message: must be a positive duration in h, m, s or ms, such
                        as 90s or 2h30m, of at most 8760h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                        && duration(self) > duration('0s') && duration(self) <= duration('8760h')
                  localVolumes:
                    description: |-
                      localVolumes says what a Decommission or a Cycle does if a bound PersistentVolume can be used only on this node.
                      Block, the default, refuses the operation. Discard continues, and the data is lost with the machine.
                    enum:
                    - Block
                    - Discard
                    type: string
                  onTimeout:
                    description: |-
                      onTimeout says what happens if pods or volumes are still on the node at the deadline. RollBack, the default,
                      returns the node to service. Force continues, and deletes the remaining pods whatever their PodDisruptionBudgets
                      allow. Can be changed while the operation runs.
                    enum:
                    - RollBack
                    - Force
                    type: string
                  removeLabels:
                    description: |-
                      removeLabels are the keys of labels to remove from pods before they are evicted, so that Services stop sending
                      them traffic first. A label that a pod's PodDisruptionBudget selects on is not removed.
                    items:
                      description: LabelKey is the key of a label.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: set
                  rules:
                    description: |-
                      rules say what happens to each pod. The first rule that matches applies. A pod that matches no rule is evicted,
                      with these exceptions: mirror pods, DaemonSet pods and finished pods stay, the drain waits for pods annotated
                      do-not-disrupt, and a pod with no controller blocks the drain. Can be changed while the operation runs.
                    items:
                      description: |-
                        DrainRule says what happens to the pods that it matches. A rule with no namespaces and no selector matches every
                        pod, with two exceptions. No rule matches a mirror pod. Only a rule with a selector matches a DaemonSet's pod.
                      properties:
                        action:
                          description: |-
                            action is Evict, Wait, Skip or Surge. Wait lets the pod finish before any other pod is evicted. Skip leaves it
                            on the node. Surge evicts a Deployment's pod only after a replacement is Ready on another node. Surge does not
                            override do-not-disrupt or a PodDisruptionBudget, and a pod that cannot surge is treated as if no rule matched.
                          enum:
                          - Evict
                          - Wait
                          - Skip
                          - Surge
                          type: string
                        namespaces:
                          description: namespaces limits the rule to pods in these
                            namespaces.
                          items:
                            description: NamespaceName is the name of a namespace.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          maxItems: 128
                          type: array
                          x-kubernetes-list-type: set
                        order:
                          description: |-
                            order sets the sequence of evictions. A pod is evicted only after all pods with a lower order are gone. The
                            default is 0. System-critical pods that match no rule go last.
                          format: int32
                          maximum: 1000000
                          minimum: -1000000
                          type: integer
                        selector:
                          description: selector limits the rule to pods with these
                            labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions are requirements that
                                must all be met.
                              items:
                                description: SelectorRequirement relates a label to
                                  a set of values.
                                properties:
                                  key:
                                    description: key is the label's key.
                                    maxLength: 317
                                    pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    type: string
                                  operator:
                                    description: operator is In, NotIn, Exists or
                                      DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: values are the values for In and
                                      NotIn. Leave it empty for Exists and DoesNotExist.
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
                                - message: values is required with In and NotIn, and
                                    not allowed with Exists and DoesNotExist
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
                              description: matchLabels are labels that must all be
                                present with these values.
                              maxProperties: 16
                              type: object
                              x-kubernetes-validations:
                              - message: keys must be label keys
                                rule: self.all(k, k.matches('^([a-z0-9.-]{1,253}/)?[A-Za-z0-9_.-]{1,63}$'))
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - action
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .order
                        message: order is only for pods that are evicted
                        rule: self.?order.orValue(0) == 0 || self.action in ['Evict',
                          'Surge']
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              holdDueAt:
                description: |-
                  holdDueAt is when a drained node should be back in service. After that time an alert fires, but the node stays
                  cordoned. Only for a Drain of nodes. Can be changed while the operation runs. To change it later, drain the node again.
                format: date-time
                maxLength: 40
                type: string
              hooks:
                description: |-
                  hooks are checks and actions that run at fixed points of the operation. Hooks at
                  the same point run in order, and the operation continues once all have passed.
                items:
                  description: Hook is a check or an action that must pass before
                    the operation goes on.
                  properties:
                    approval:
                      description: approval passes when the operation has the annotation
                        approved.nodeops.dev/NAME=true.
                      type: object
                    at:
                      description: |-
                        at is when the hook runs. BeforeStart: nothing has changed yet. BeforeDrain: the node is cordoned.
                        BeforeUpgrade: the node is empty, and the upgrade's Job has not started. BeforeTerminate: the node is empty,
                        and its machine still runs. BeforeService: the node is Ready, and not yet uncordoned. AfterService: the last step.
                        OnRollback: the operation has failed or was cancelled.
                      enum:
                      - BeforeStart
                      - BeforeDrain
                      - BeforeUpgrade
                      - BeforeTerminate
                      - BeforeService
                      - AfterService
                      - OnRollback
                      type: string
                    for:
                      description: |-
                        for is how long prometheus or objects must pass without a break, counted from the start of the hook.
                        The time starts again whenever the controller could not observe the check.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                    http:
                      description: http passes when the node answers an HTTP request
                        with an accepted status code.
                      properties:
                        acceptedCodes:
                          description: acceptedCodes are the status codes that pass.
                            The default is any 2xx.
                          items:
                            format: int32
                            maximum: 599
                            minimum: 200
                            type: integer
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: set
                        bodyPattern:
                          description: bodyPattern is a regular expression (RE2) that
                            the reply's body must match. With it, a body over 64 KiB
                            does not pass.
                          maxLength: 256
                          type: string
                        method:
                          description: method is GET, the default, or HEAD, POST,
                            PUT or DELETE. No body is sent.
                          enum:
                          - GET
                          - HEAD
                          - POST
                          - PUT
                          - DELETE
                          type: string
                        path:
                          description: path starts with a slash, and may have a query.
                            The default is /.
                          maxLength: 1024
                          pattern: ^/[!-~]*$
                          type: string
                        port:
                          description: port is the port on the node.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        scheme:
                          description: scheme is HTTP, the default, or HTTPS. The
                            controller's flags set the certificates.
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                      required:
                      - port
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .bodyPattern
                        message: bodyPattern can never match the reply to a HEAD
                        rule: '!has(self.bodyPattern) || !has(self.method) || self.method
                          != ''HEAD'''
                    job:
                      description: job passes when a Job succeeds. The Job runs only
                        once.
                      properties:
                        template:
                          description: template names a PodTemplate in the controller's
                            namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - template
                      type: object
                    name:
                      description: name identifies the hook in status.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    objects:
                      description: objects passes when a CEL expression is true for
                        every matching Kubernetes object.
                      properties:
                        apiVersion:
                          description: apiVersion is the objects' group and version,
                            such as ceph.rook.io/v1.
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
                          description: selector limits the check to objects with these
                            labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions are requirements that
                                must all be met.
                              items:
                                description: SelectorRequirement relates a label to
                                  a set of values.
                                properties:
                                  key:
                                    description: key is the label's key.
                                    maxLength: 317
                                    pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                    type: string
                                  operator:
                                    description: operator is In, NotIn, Exists or
                                      DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: values are the values for In and
                                      NotIn. Leave it empty for Exists and DoesNotExist.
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
                                - message: values is required with In and NotIn, and
                                    not allowed with Exists and DoesNotExist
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
                              description: matchLabels are labels that must all be
                                present with these values.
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
                    prometheus:
                      description: prometheus passes when a query returns no series.
                      properties:
                        query:
                          description: |-
                            query is PromQL that must return no series, such as
                            ALERTS{alertstate="firing",severity="critical"}. $NODE is replaced by the node's name.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - query
                      type: object
                  required:
                  - at
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: exactly one of http, job, prometheus, objects and approval
                      is required
                    rule: '[has(self.http), has(self.job), has(self.prometheus), has(self.objects),
                      has(self.approval)].exists_one(set, set)'
                  - message: for needs prometheus or objects
                    rule: '!has(self.__for__) || has(self.prometheus) || has(self.objects)'
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: each hook needs a name of its own
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              member:
                description: member is the member of a DatabaseCluster to work on.
                properties:
                  name:
                    description: name is the name of the pod, such as mysql-0.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?-(0|[1-9][0-9]{0,8})$
                    type: string
                  namespace:
                    description: namespace is the namespace of the DatabaseCluster.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                - namespace
                type: object
              node:
                description: node is the name of the Node to work on.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              overrideDatabases:
                description: |-
                  overrideDatabases names the DatabaseClusters that an operation on a node ignores, as NAMESPACE/NAME, or as
                  NAMESPACE for all in a namespace. Their members are evicted like other pods, with no health check and no
                  switchover, which can lose writes. Adding a name needs the RBAC verb override on databaseclusters in all
                  namespaces. Not allowed in a policy. Can be changed while the operation runs.
                items:
                  description: DatabaseOverride is NAMESPACE/NAME for one DatabaseCluster,
                    or NAMESPACE for all in that namespace.
                  maxLength: 127
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: set
              overrideGates:
                description: |-
                  overrideGates names the NodeOperationGates that the operation passes even while they are closed.
                  Adding a name needs the RBAC verb override on that gate. Can be changed while the operation runs.
                items:
                  description: ObjectName is the name of a Kubernetes object.
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: set
              paused:
                description: |-
                  paused stops the operation, and its timeouts, at the next point where that is safe.
                  Can be changed while the operation runs.
                type: boolean
              pool:
                description: pool is the machine provider's pool to add a machine
                  to. Join only.
                maxLength: 255
                minLength: 1
                pattern: ^[^\x00-\x1f\x7f]*$
                type: string
              queued:
                description: |-
                  queued keeps the operation from starting. A request sets it on its operations,
                  and the controller clears it when their turn comes. Can be changed from true to false only.
                type: boolean
              reason:
                description: reason is free text that says why the operation is needed.
                maxLength: 1024
                type: string
              skipReadinessChecks:
                description: |-
                  skipReadinessChecks skips the checks that a new or upgraded node can take workloads, such as
                  startup taints and critical DaemonSets. The node must still be Ready. Can be changed while the operation runs.
                type: boolean
              stuckAfter:
                additionalProperties:
                  description: Duration is a length of time such as 90s, 45m or 2h30m,
                    of at most a year.
                  maxLength: 32
                  type: string
                  x-kubernetes-validations:
                  - message: must be a positive duration in h, m, s or ms, such as
                      90s or 2h30m, of at most 8760h
                    rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') &&
                      duration(self) > duration('0s') && duration(self) <= duration('8760h')
                description: |-
                  stuckAfter overrides how long each phase that it names may make no progress before the operation
                  counts as stuck. At most half of the phase's timeout applies. Can be changed while the operation runs.
                maxProperties: 32
                type: object
              targetUID:
                description: |-
                  targetUID, if set, must be the UID of the node, or of the member's StatefulSet. The operation then
                  never acts on a new target with the same name. A request sets it on its operations.
                maxLength: 64
                type: string
              timeouts:
                additionalProperties:
                  description: Duration is a length of time such as 90s, 45m or 2h30m,
                    of at most a year.
                  maxLength: 32
                  type: string
                  x-kubernetes-validations:
                  - message: must be a positive duration in h, m, s or ms, such as
                      90s or 2h30m, of at most 8760h
                    rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') &&
                      duration(self) > duration('0s') && duration(self) <= duration('8760h')
                description: |-
                  timeouts overrides the default timeout of each phase that it names, such as Draining: 3h.
                  Can be changed while the operation runs.
                maxProperties: 32
                type: object
              ttlSecondsAfterFinished:
                description: |-
                  ttlSecondsAfterFinished deletes the operation this long after it ends. It is ignored if the
                  operation belongs to a request, has leftovers, or is managed by Flux or Argo CD, which would
                  create it and run it again. Can be changed at any time.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              type:
                description: |-
                  type is what to do. Join brings a node into service: a new machine from a pool,
                  a node that is about to register, or a node that was drained. Upgrade drains a node, runs a
                  Job on it and uncordons it. Drain empties a node and keeps it cordoned until a Join.
                  Decommission drains a node and terminates its machine. Cycle replaces it.
                enum:
                - Join
                - Upgrade
                - Drain
                - Decommission
                - Cycle
                type: string
              upgrade:
                description: upgrade says what an Upgrade runs, and what proves that
                  it worked.
                properties:
                  allowDowngrade:
                    description: |-
                      allowDowngrade allows a control-plane or etcd node to go back to an earlier
                      minor version. Without it, such an Upgrade is refused before the cordon.
                    type: boolean
                  image:
                    description: |-
                      image is the new image of a member's database container. Only its tag and digest may
                      differ from the current image, unless the DatabaseCluster lists its repository.
                    maxLength: 512
                    pattern: ^([A-Za-z0-9.-]+(:[0-9]{1,5})?/)?[a-z0-9][a-z0-9._/-]*(:[A-Za-z0-9_][A-Za-z0-9_.-]{0,127})?(@sha256:[0-9a-f]{64})?$
                    type: string
                  layout:
                    description: |-
                      layout, on member 0, migrates its database to a re-created StatefulSet. It
                      is one of the versions in the DatabaseCluster's layouts.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  reboot:
                    description: reboot requires that the node has rebooted afterwards,
                      as shown by a new boot ID. The Job gets it as NODEOPS_REBOOT.
                    type: boolean
                  template:
                    description: template names a PodTemplate in the controller's
                      namespace. It is run once, as a Job on the node.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  version:
                    description: |-
                      version is what the kubelet must report afterwards. A vendor's suffix is
                      allowed. The Job gets it as NODEOPS_VERSION. A node that already has this version is
                      skipped, unless reboot is set.
                    maxLength: 64
                    pattern: ^v[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}([-+][0-9A-Za-z][0-9A-Za-z.+-]*)?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: exactly one of template, image and layout is required
                  rule: '[has(self.template), has(self.image), has(self.layout)].exists_one(set,
                    set)'
                - message: version and reboot go only with template
                  rule: has(self.template) || !has(self.version) && !self.?reboot.orValue(false)
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: exactly one of node, member and pool is required
              rule: '[has(self.node), has(self.member), has(self.pool)].exists_one(set,
                set)'
            - fieldPath: .upgrade
              message: upgrade.template is for a node; upgrade.image and upgrade.layout
                are for a member
              rule: '!has(self.upgrade) || has(self.upgrade.template) != has(self.member)'
            - fieldPath: .member.name
              message: upgrade.layout runs on member 0
              rule: '!has(self.member) || !self.?upgrade.?layout.hasValue() || self.member.name.endsWith(''-0'')'
            - fieldPath: .decommission
              message: decommission is only for a member
              rule: '!has(self.decommission) || has(self.member)'
            - fieldPath: .member
              message: drain and cycle are not for a member
              rule: '!has(self.member) || !has(self.drain) && !has(self.cycle)'
            - fieldPath: .holdDueAt
              message: holdDueAt is not for a member
              rule: '!has(self.member) || !has(self.holdDueAt)'
            - fieldPath: .hooks
              message: hooks on a member run at BeforeStart, AfterService or OnRollback,
                and are not of kind http
              rule: '!has(self.member) || !has(self.hooks) || self.hooks.all(h, !has(h.http)
                && h.at in [''BeforeStart'', ''AfterService'', ''OnRollback''])'
            - fieldPath: .member
              message: member is immutable
              rule: 'has(self.member) ? has(oldSelf.member) && self.member == oldSelf.member
                : !has(oldSelf.member)'
            - fieldPath: .decommission
              message: decommission is immutable
              rule: self.?decommission.?deleteVolumes.orValue(false) == oldSelf.?decommission.?deleteVolumes.orValue(false)
                && self.?decommission.?removeDead.orValue(false) == oldSelf.?decommission.?removeDead.orValue(false)
            - fieldPath: .targetUID
              message: targetUID cannot be used with pool
              rule: '!has(self.pool) || !has(self.targetUID) || size(self.targetUID)
                == 0'
            - fieldPath: .type
              message: type is immutable
              rule: self.type == oldSelf.type
            - fieldPath: .node
              message: node is immutable
              rule: 'has(self.node) ? has(oldSelf.node) && self.node == oldSelf.node
                : !has(oldSelf.node)'
            - fieldPath: .pool
              message: pool is immutable
              rule: 'has(self.pool) ? has(oldSelf.pool) && self.pool == oldSelf.pool
                : !has(oldSelf.pool)'
            - fieldPath: .targetUID
              message: targetUID is immutable
              rule: '(has(self.targetUID) ? self.targetUID : "") == (has(oldSelf.targetUID)
                ? oldSelf.targetUID : "")'
            - fieldPath: .reason
              message: reason is immutable
              rule: '(has(self.reason) ? self.reason : "") == (has(oldSelf.reason)
                ? oldSelf.reason : "")'
            - fieldPath: .upgrade
              message: upgrade is immutable
              rule: 'has(self.upgrade) ? has(oldSelf.upgrade) && self.upgrade == oldSelf.upgrade
                : !has(oldSelf.upgrade)'
            - fieldPath: .cycle
              message: cycle is immutable
              rule: self.?cycle.?surge.orValue(true) == oldSelf.?cycle.?surge.orValue(true)
            - fieldPath: .hooks
              message: hooks is immutable
              rule: '(has(self.hooks) ? self.hooks : []) == (has(oldSelf.hooks) ?
                oldSelf.hooks : [])'
            - fieldPath: .drain.removeLabels
              message: drain.removeLabels is immutable
              rule: '(has(self.drain) && has(self.drain.removeLabels) ? self.drain.removeLabels
                : []) == (has(oldSelf.drain) && has(oldSelf.drain.removeLabels) ?
                oldSelf.drain.removeLabels : [])'
            - fieldPath: .drain.gracePeriodSeconds
              message: drain.gracePeriodSeconds is immutable
              rule: 'has(self.drain) && has(self.drain.gracePeriodSeconds) ? has(oldSelf.drain)
                && has(oldSelf.drain.gracePeriodSeconds) && self.drain.gracePeriodSeconds
                == oldSelf.drain.gracePeriodSeconds : !(has(oldSelf.drain) && has(oldSelf.drain.gracePeriodSeconds))'
            - fieldPath: .drain.loadBalancerDelay
              message: drain.loadBalancerDelay is immutable
              rule: 'has(self.drain) && has(self.drain.loadBalancerDelay) ? has(oldSelf.drain)
                && has(oldSelf.drain.loadBalancerDelay) && self.drain.loadBalancerDelay
                == oldSelf.drain.loadBalancerDelay : !(has(oldSelf.drain) && has(oldSelf.drain.loadBalancerDelay))'
            - fieldPath: .drain.localVolumes
              message: drain.localVolumes is immutable
              rule: '(has(self.drain) && has(self.drain.localVolumes) ? self.drain.localVolumes
                : ''Block'') == (has(oldSelf.drain) && has(oldSelf.drain.localVolumes)
                ? oldSelf.drain.localVolumes : ''Block'')'
            - fieldPath: .drain.awaitWorkloads
              message: drain.awaitWorkloads is immutable
              rule: self.?drain.?awaitWorkloads.orValue(false) == oldSelf.?drain.?awaitWorkloads.orValue(false)
            - fieldPath: .cancel
              message: cancel cannot be taken back
              rule: self.?cancel.orValue(false) || !oldSelf.?cancel.orValue(false)
            - fieldPath: .queued
              message: queued cannot be set again once it is false
              rule: '!self.?queued.orValue(false) || oldSelf.?queued.orValue(false)'
            - fieldPath: .pool
              message: pool is only for a Join
              rule: '!has(self.pool) || self.type == ''Join'''
            - fieldPath: .upgrade
              message: upgrade is required for an Upgrade, and not allowed otherwise
              rule: has(self.upgrade) == (self.type == 'Upgrade')
            - fieldPath: .decommission
              message: decommission is only for a Decommission
              rule: '!has(self.decommission) || self.type == ''Decommission'''
            - fieldPath: .cycle
              message: cycle is only for a Cycle
              rule: '!has(self.cycle) || self.type == ''Cycle'''
            - fieldPath: .holdDueAt
              message: holdDueAt is only for a Drain
              rule: '!has(self.holdDueAt) || self.type == ''Drain'''
            - fieldPath: .drain
              message: drain is not for a Join
              rule: '!has(self.drain) || self.type != ''Join'''
            - fieldPath: .drain.localVolumes
              message: 'drain.localVolumes: Discard is only for a Decommission or
                a Cycle'
              rule: self.?drain.?localVolumes.orValue('Block') == 'Block' || self.type
                in ['Decommission', 'Cycle']
            - fieldPath: .hooks
              message: hooks at BeforeDrain never run in a Join
              rule: '!has(self.hooks) || self.type != ''Join'' || self.hooks.all(h,
                h.at != ''BeforeDrain'')'
            - fieldPath: .hooks
              message: hooks at BeforeUpgrade run only in an Upgrade
              rule: '!has(self.hooks) || self.type == ''Upgrade'' || self.hooks.all(h,
                h.at != ''BeforeUpgrade'')'
            - fieldPath: .hooks
              message: hooks at BeforeTerminate run only in a Decommission or a Cycle
              rule: '!has(self.hooks) || self.type in [''Decommission'', ''Cycle'']
                || self.hooks.all(h, h.at != ''BeforeTerminate'')'
            - fieldPath: .hooks
              message: hooks at BeforeService never run in a Drain or a Decommission
              rule: '!has(self.hooks) || !(self.type in [''Drain'', ''Decommission''])
                || self.hooks.all(h, h.at != ''BeforeService'')'
            - fieldPath: .hooks
              message: hooks of kind http need a node, and there is none at that point
              rule: '!has(self.hooks) || self.hooks.all(h, !has(h.http) || !(has(self.pool)
                && h.at == ''BeforeStart'' || self.type == ''Decommission'' && h.at
                == ''AfterService''))'
            - fieldPath: .timeouts
              message: 'timeouts takes these phases for type Drain: Validating, PreStartHooks,
                Cordoning, PreDrainHooks, WaitingPods, HandingOver, RemovingLabels,
                Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer, AwaitingMember,
                Settling, RollingBack, Quiescing'
              rule: '!has(self.timeouts) || self.type != ''Drain'' || self.timeouts.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Cordoning'', ''PreDrainHooks'',
                ''WaitingPods'', ''HandingOver'', ''RemovingLabels'', ''Draining'',
                ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'', ''AwaitingMember'',
                ''Settling'', ''RollingBack'', ''Quiescing''])'
            - fieldPath: .timeouts
              message: 'timeouts takes these phases for type Join: Validating, PreStartHooks,
                Provisioning, AwaitingReady, Verifying, Uncordoning, Settling, RollingBack,
                ScalingUp, AwaitingMember, Registering'
              rule: '!has(self.timeouts) || self.type != ''Join'' || self.timeouts.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Provisioning'', ''AwaitingReady'',
                ''Verifying'', ''Uncordoning'', ''Settling'', ''RollingBack'', ''ScalingUp'',
                ''AwaitingMember'', ''Registering''])'
            - fieldPath: .timeouts
              message: 'timeouts takes these phases for type Upgrade: Validating,
                PreStartHooks, Preparing, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                PreUpgradeHooks, Upgrading, AwaitingReady, Verifying, Uncordoning,
                AwaitingMember, Settling, RollingBack, Registering, ScalingDown, Forgetting,
                Recreating, Marking, Quiescing, Snapshotting, Restarting, AwaitingOperator'
              rule: '!has(self.timeouts) || self.type != ''Upgrade'' || self.timeouts.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Preparing'', ''Cordoning'',
                ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'', ''RemovingLabels'',
                ''Draining'', ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'',
                ''PreUpgradeHooks'', ''Upgrading'', ''AwaitingReady'', ''Verifying'',
                ''Uncordoning'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                ''Registering'', ''ScalingDown'', ''Forgetting'', ''Recreating'',
                ''Marking'', ''Quiescing'', ''Snapshotting'', ''Restarting'', ''AwaitingOperator''])'
            - fieldPath: .timeouts
              message: 'timeouts takes these phases for type Decommission: Validating,
                PreStartHooks, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                PreTerminateHooks, Terminating, DeletingNode, AwaitingMember, Settling,
                RollingBack, Leaving, ScalingDown, Forgetting'
              rule: '!has(self.timeouts) || self.type != ''Decommission'' || self.timeouts.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Cordoning'', ''PreDrainHooks'',
                ''WaitingPods'', ''HandingOver'', ''RemovingLabels'', ''Draining'',
                ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'', ''PreTerminateHooks'',
                ''Terminating'', ''DeletingNode'', ''AwaitingMember'', ''Settling'',
                ''RollingBack'', ''Leaving'', ''ScalingDown'', ''Forgetting''])'
            - fieldPath: .timeouts
              message: 'timeouts takes these phases for type Cycle: Validating, PreStartHooks,
                Provisioning, AwaitingReady, Verifying, Uncordoning, SettlingReplacement,
                Cordoning, PreDrainHooks, WaitingPods, HandingOver, RemovingLabels,
                Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer, PreTerminateHooks,
                Terminating, DeletingNode, AwaitingMember, Settling, RollingBack,
                Quiescing, Restarting'
              rule: '!has(self.timeouts) || self.type != ''Cycle'' || self.timeouts.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Provisioning'', ''AwaitingReady'',
                ''Verifying'', ''Uncordoning'', ''SettlingReplacement'', ''Cordoning'',
                ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'', ''RemovingLabels'',
                ''Draining'', ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'',
                ''PreTerminateHooks'', ''Terminating'', ''DeletingNode'', ''AwaitingMember'',
                ''Settling'', ''RollingBack'', ''Quiescing'', ''Restarting''])'
            - fieldPath: .stuckAfter
              message: 'stuckAfter takes these phases for type Drain: Validating,
                PreStartHooks, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                AwaitingMember, Settling, RollingBack, Quiescing'
              rule: '!has(self.stuckAfter) || self.type != ''Drain'' || self.stuckAfter.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Cordoning'', ''PreDrainHooks'',
                ''WaitingPods'', ''HandingOver'', ''RemovingLabels'', ''Draining'',
                ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'', ''AwaitingMember'',
                ''Settling'', ''RollingBack'', ''Quiescing''])'
            - fieldPath: .stuckAfter
              message: 'stuckAfter takes these phases for type Join: Validating, PreStartHooks,
                Provisioning, AwaitingReady, Verifying, Uncordoning, Settling, RollingBack,
                ScalingUp, AwaitingMember, Registering'
              rule: '!has(self.stuckAfter) || self.type != ''Join'' || self.stuckAfter.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Provisioning'', ''AwaitingReady'',
                ''Verifying'', ''Uncordoning'', ''Settling'', ''RollingBack'', ''ScalingUp'',
                ''AwaitingMember'', ''Registering''])'
            - fieldPath: .stuckAfter
              message: 'stuckAfter takes these phases for type Upgrade: Validating,
                PreStartHooks, Preparing, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                PreUpgradeHooks, Upgrading, AwaitingReady, Verifying, Uncordoning,
                AwaitingMember, Settling, RollingBack, Registering, ScalingDown, Forgetting,
                Recreating, Marking, Quiescing, Snapshotting, Restarting, AwaitingOperator'
              rule: '!has(self.stuckAfter) || self.type != ''Upgrade'' || self.stuckAfter.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Preparing'', ''Cordoning'',
                ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'', ''RemovingLabels'',
                ''Draining'', ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'',
                ''PreUpgradeHooks'', ''Upgrading'', ''AwaitingReady'', ''Verifying'',
                ''Uncordoning'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                ''Registering'', ''ScalingDown'', ''Forgetting'', ''Recreating'',
                ''Marking'', ''Quiescing'', ''Snapshotting'', ''Restarting'', ''AwaitingOperator''])'
            - fieldPath: .stuckAfter
              message: 'stuckAfter takes these phases for type Decommission: Validating,
                PreStartHooks, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                PreTerminateHooks, Terminating, DeletingNode, AwaitingMember, Settling,
                RollingBack, Leaving, ScalingDown, Forgetting'
              rule: '!has(self.stuckAfter) || self.type != ''Decommission'' || self.stuckAfter.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Cordoning'', ''PreDrainHooks'',
                ''WaitingPods'', ''HandingOver'', ''RemovingLabels'', ''Draining'',
                ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'', ''PreTerminateHooks'',
                ''Terminating'', ''DeletingNode'', ''AwaitingMember'', ''Settling'',
                ''RollingBack'', ''Leaving'', ''ScalingDown'', ''Forgetting''])'
            - fieldPath: .stuckAfter
              message: 'stuckAfter takes these phases for type Cycle: Validating,
                PreStartHooks, Provisioning, AwaitingReady, Verifying, Uncordoning,
                SettlingReplacement, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                PreTerminateHooks, Terminating, DeletingNode, AwaitingMember, Settling,
                RollingBack, Quiescing, Restarting'
              rule: '!has(self.stuckAfter) || self.type != ''Cycle'' || self.stuckAfter.all(phase,
                phase in [''Validating'', ''PreStartHooks'', ''Provisioning'', ''AwaitingReady'',
                ''Verifying'', ''Uncordoning'', ''SettlingReplacement'', ''Cordoning'',
                ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'', ''RemovingLabels'',
                ''Draining'', ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'',
                ''PreTerminateHooks'', ''Terminating'', ''DeletingNode'', ''AwaitingMember'',
                ''Settling'', ''RollingBack'', ''Quiescing'', ''Restarting''])'
          status:
            default:
              observedGeneration: 0
              phase: Pending
              reason: Queued
            description: status says which phase the operation is in, and what it
              waits for.
            properties:
              actions:
                description: |-
                  actions lists who paused, resumed, cancelled, retried, approved, overrode or froze the work with kubectl nodeops,
                  oldest first. If there are more than 32, the oldest are dropped.
                items:
                  description: Action is something that a user did to an operation
                    or a request with kubectl nodeops.
                  properties:
                    approval:
                      description: approval is the hook or the stage that was approved.
                      maxLength: 63
                      type: string
                    at:
                      description: at is when it was done, by the clock of the user's
                        computer.
                      format: date-time
                      type: string
                    by:
                      description: by is who did it.
                      properties:
                        name:
                          description: name is a user's name, or nodeoperationpolicy/NAME
                            for a policy. Read it together with verification.
                          maxLength: 320
                          type: string
                        verification:
                          description: |-
                            verification says how far the name can be trusted. Verified: the API server checked it against the caller's
                            identity. Unverified: the caller gave the name, and nothing is known to have checked it. FieldManager: no name was
                            given, so this is only what the client program calls itself. Unknown: there is no name at all.
                          enum:
                          - Verified
                          - Unverified
                          - FieldManager
                          - Unknown
                          type: string
                      required:
                      - verification
                      type: object
                    type:
                      description: type is Paused, Resumed, Cancelled, Retried, Approved,
                        Overridden (names were added to overrideGates or overrideDatabases)
                        or Frozen.
                      maxLength: 32
                      type: string
                  required:
                  - at
                  - by
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              blockers:
                description: blockers are what the operation waits for, most serious
                  first.
                items:
                  description: Blocker is one object that an operation waits for.
                  properties:
                    budgetOwner:
                      description: budgetOwner names the object or operator that manages
                        a budget listed in by. Do not edit such a budget by hand.
                      maxLength: 320
                      type: string
                    by:
                      description: 'by names what keeps the object in place: PodDisruptionBudgets,
                        finalizers or volumes.'
                      items:
                        maxLength: 320
                        type: string
                      maxItems: 10
                      type: array
                      x-kubernetes-list-type: atomic
                    cause:
                      description: cause is the object in the same namespace that
                        keeps the budget or the workload short of Ready pods.
                      properties:
                        kind:
                          description: kind is Pod or ReplicaSet.
                          maxLength: 63
                          type: string
                        message:
                          description: message describes the problem. For Unschedulable,
                            it includes the scheduler's reason.
                          maxLength: 1024
                          type: string
                        name:
                          description: name is the name of the object.
                          maxLength: 253
                          type: string
                        problem:
                          description: |-
                            problem is Unschedulable (no node fits the pod), Failing (a container crashes or cannot start), Terminating (the
                            pod is still there after its grace period), NotReady (the pod shows no error) or CannotCreate (the API server
                            refuses the ReplicaSet's new pod).
                          maxLength: 32
                          type: string
                        uid:
                          description: uid is the UID of the object.
                          maxLength: 64
                          type: string
                      required:
                      - kind
                      - message
                      - name
                      - problem
                      type: object
                    kind:
                      description: kind is the kind of the object, or Hook.
                      maxLength: 63
                      type: string
                    message:
                      description: message gives the details.
                      maxLength: 1024
                      type: string
                    name:
                      description: name is the name of the object.
                      maxLength: 253
                      type: string
                    namespace:
                      description: namespace is the namespace of the object, if it
                        has one.
                      maxLength: 63
                      type: string
                    notReady:
                      description: |-
                        notReady is set if a budget refuses the eviction of a pod that is itself not Ready.
                        Only then does the budget's unhealthyPodEvictionPolicy make a difference.
                      type: boolean
                    reason:
                      description: reason says in one word why the operation waits
                        for the object.
                      maxLength: 64
                      type: string
                    uid:
                      description: uid is the UID of the object. It is set for the
                        pods and workloads of a drain.
                      maxLength: 64
                      type: string
                  required:
                  - kind
                  - name
                  - reason
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              cancelIgnored:
                description: cancelIgnored is set if the operation was cancelled or
                  deleted after its point of no return.
                type: boolean
              cause:
                description: cause is the failure, timeout or cancellation that ended
                  the work early.
                properties:
                  event:
                    description: event is Failed, TimedOut or Cancelled.
                    enum:
                    - Failed
                    - TimedOut
                    - Cancelled
                    type: string
                  message:
                    description: message gives the details.
                    maxLength: 1024
                    type: string
                  phase:
                    description: phase is the phase in which it happened.
                    maxLength: 32
                    type: string
                  reason:
                    description: reason says why in one word.
                    maxLength: 64
                    type: string
                required:
                - event
                - phase
                type: object
              committed:
                description: |-
                  committed is set just before the first step that cannot be undone. From then
                  on a cancel is ignored, and a failure keeps the target out of service under a hold.
                type: boolean
              conditions:
                description: |-
                  conditions are Complete, Failed and Stuck, which suit kubectl wait, and Reconciling and Stalled, which tools
                  such as Flux read.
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
              deadline:
                description: deadline is when the current phase times out. It is not
                  an estimate of the end, and is unset during a pause.
                format: date-time
                type: string
              drain:
                description: drain is the state of the drain.
                properties:
                  backInLoadBalancers:
                    description: |-
                      backInLoadBalancers is set if someone has removed the label that excludes the node from load balancers. The
                      controller adds the label again, and loadBalancerDelay restarts.
                      For the controller's own use.
                    type: boolean
                  cordonedAt:
                    description: cordonedAt is when the node was cordoned and excluded
                      from load balancers.
                    format: date-time
                    type: string
                  displaced:
                    description: displaced are the workloads that awaitWorkloads waits
                      for.
                    items:
                      description: Workload is a ReplicaSet or a StatefulSet.
                      properties:
                        kind:
                          description: kind is ReplicaSet or StatefulSet.
                          maxLength: 63
                          type: string
                        name:
                          description: name is the name of the workload.
                          maxLength: 253
                          type: string
                        namespace:
                          description: namespace is the namespace of the workload.
                          maxLength: 63
                          type: string
                      required:
                      - kind
                      - name
                      - namespace
                      type: object
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  excludedAgainAt:
                    description: |-
                      excludedAgainAt is when the controller last added the label that excludes the node from load balancers, after
                      someone removed it.
                    format: date-time
                    type: string
                  forced:
                    description: |-
                      forced is set once Draining has timed out under onTimeout: Force. The remaining pods are then deleted instead of
                      evicted.
                    type: boolean
                  labelsRestored:
                    description: |-
                      labelsRestored is set once a rollback has restored the labels in removeLabels.
                      For the controller's own use.
                    type: boolean
                  pods:
                    description: pods is the number of pods that have to leave the
                      node, including those that have left.
                    format: int32
                    type: integer
                  predateCordon:
                    description: |-
                      predateCordon are the UIDs of pods that tolerate the cordon and were on the node before it, if their creation
                      times do not show that.
                      For the controller's own use.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      maxLength: 64
                      type: string
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  returned:
                    description: |-
                      returned are the pods, as NAMESPACE/NAME, that replaced an evicted pod on the same node despite the cordon. They
                      are not evicted again.
                    items:
                      maxLength: 320
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  rollbackFrom:
                    description: |-
                      rollbackFrom is the newest resource version among the node's pods when the rollback began. A patch that was sent
                      earlier can no longer apply to a pod with a newer version.
                      For the controller's own use.
                    maxLength: 64
                    type: string
                  surgingIn:
                    description: |-
                      surgingIn are the namespaces in which a surge may have changed pods. Each is saved before the first change.
                      For the controller's own use.
                    items:
                      description: NamespaceName is the name of a namespace.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  tolerating:
                    description: |-
                      tolerating are the pods whose replacements could start on the cordoned node. Each is evicted only once.
                      For the controller's own use.
                    items:
                      description: ToleratingPod is a pod whose replacement could
                        start on the cordoned node.
                      properties:
                        ownerUID:
                          description: ownerUID is the UID of the pod's controller.
                          maxLength: 253
                          type: string
                        stem:
                          description: |-
                            stem is the pod's name without its generated suffix. It identifies the replacement if nodeops does not know the
                            controller's kind, since such a controller may own different sorts of pod.
                          maxLength: 253
                          type: string
                        uid:
                          description: uid is the UID of the pod.
                          maxLength: 64
                          type: string
                      required:
                      - ownerUID
                      - uid
                      type: object
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  unsurged:
                    description: unsurged lists the pods that matched a Surge rule
                      but could not surge, with the reason. It has at most 32.
                    items:
                      description: UnsurgedPod is a pod that matches a Surge rule,
                        but is evicted without waiting for a replacement.
                      properties:
                        message:
                          description: message says why the pod cannot surge.
                          maxLength: 1024
                          type: string
                        pod:
                          description: pod is the NAMESPACE/NAME of the pod.
                          maxLength: 320
                          type: string
                      required:
                      - message
                      - pod
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  waitExpired:
                    description: |-
                      waitExpired is set once WaitingPods has timed out under onTimeout: Force.
                      For the controller's own use.
                    type: boolean
                required:
                - cordonedAt
                type: object
              finishedAt:
                description: finishedAt is when the work succeeded, failed or was
                  cancelled.
                format: date-time
                type: string
              gates:
                description: |-
                  gates are the gates that applied when the operation began to disrupt workloads.
                  It counts toward their concurrency until it ends, even after their pods have left the node.
                items:
                  description: GateRecord is a gate, or one group of a gate, that
                    an operation runs under.
                  properties:
                    group:
                      description: group is NAMESPACE/VALUE, if the gate has pods.groupBy.
                      maxLength: 127
                      type: string
                    name:
                      description: name is the gate's name.
                      maxLength: 253
                      type: string
                    pods:
                      description: |-
                        pods is how many of the group's pods the drain had to evict. Once fewer are left, evictions no longer wait for the check.
                        For the controller's own use.
                      format: int32
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              handOvers:
                description: handOvers are the most recent finished switchovers, oldest
                  first.
                items:
                  description: HandOver is a finished switchover.
                  properties:
                    database:
                      description: database is the name of the DatabaseCluster.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    finishedAt:
                      description: finishedAt is when the switchover was verified.
                      format: date-time
                      type: string
                    from:
                      description: from is the old primary.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: namespace is the namespace of the DatabaseCluster.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    to:
                      description: to is the new primary.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - database
                  - finishedAt
                  - from
                  - namespace
                  - to
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              history:
                description: history lists the phases that were entered, in order.
                items:
                  description: PhaseEntry is a phase that an operation has entered.
                  properties:
                    phase:
                      description: phase is the phase that was entered.
                      maxLength: 32
                      type: string
                    startedAt:
                      description: startedAt is when the phase was entered.
                      format: date-time
                      type: string
                  required:
                  - phase
                  - startedAt
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              hooks:
                description: hooks are the hooks that have been started or have passed.
                items:
                  description: HookRecord is the state of one hook.
                  properties:
                    job:
                      description: job is the Job of a hook of that kind.
                      properties:
                        name:
                          description: name is the name of the Job.
                          maxLength: 63
                          type: string
                        uid:
                          description: uid is the UID of the Job.
                          maxLength: 64
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                    name:
                      description: name is the hook's.
                      maxLength: 63
                      type: string
                    passed:
                      description: passed is set once it has passed. It is then never
                        run again.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              lateCheckpoints:
                description: |-
                  lateCheckpoints counts how often the current phase has saved its progress since its deadline.
                  For the controller's own use.
                format: int32
                type: integer
              leftovers:
                description: leftovers are what a rollback could not undo. Someone
                  must clean up each by hand.
                items:
                  description: Leftover is something that a rollback left behind.
                  properties:
                    kind:
                      description: kind is Node, Pod, Machine, Job, Hook or the kind
                        of another object.
                      maxLength: 63
                      type: string
                    message:
                      description: message says what is left, and why.
                      maxLength: 1024
                      type: string
                    name:
                      description: name is the name of the object.
                      maxLength: 1024
                      type: string
                  required:
                  - kind
                  - message
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              locks:
                description: locks are the nodes and databases that no other operation
                  may work on while this one runs.
                items:
                  maxLength: 400
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              machine:
                description: machine is the state of the calls to the machine provider.
                properties:
                  launchedInWindow:
                    description: |-
                      launchedInWindow is set if the machine was launched while a window of the
                      operation's request was open. The Cycle then goes on after that window closes.
                      For the controller's own use.
                    type: boolean
                  memo:
                    description: |-
                      memo is the progress that the machine provider has saved. Only the provider reads it.
                      For the controller's own use.
                    maxLength: 32768
                    type: string
                  newestNodeAt:
                    description: |-
                      newestNodeAt is the creation time of the cluster's newest node before the launch. If the provider's reply is
                      lost, a newer node may be the machine that was launched.
                      For the controller's own use.
                    format: date-time
                    type: string
                  newestNodes:
                    description: |-
                      newestNodes are the UIDs of the nodes that were created in the second of newestNodeAt.
                      For the controller's own use.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  newestNodesOutdated:
                    description: |-
                      newestNodesOutdated is set if hooks or a drain run before the launch. The newest nodes are then recorded again,
                      just before the launch.
                      For the controller's own use.
                    type: boolean
                  pool:
                    description: pool is the provider's group of machines, such as
                      an Auto Scaling group or a MachineDeployment.
                    maxLength: 1024
                    type: string
                  provider:
                    description: |-
                      provider is the machine provider that launches and terminates this operation's machines. It is one of the
                      names in the controller's --provider flag, and is chosen when the operation starts.
                    maxLength: 63
                    type: string
                  rejected:
                    description: |-
                      rejected is the provider ID of a machine that the provider reported as new, but that was already in use. The
                      operation leaves that machine alone.
                    maxLength: 1024
                    type: string
                  terminating:
                    description: |-
                      terminating is set once the provider has begun to terminate the old machine.
                      For the controller's own use.
                    type: boolean
                  unprotected:
                    description: |-
                      unprotected says what could still remove or replace the machine during the operation or its hold, and why
                      nodeops cannot prevent that.
                    maxLength: 1024
                    type: string
                  wrongPoolSize:
                    description: wrongPoolSize is set if the operation leaves the
                      pool larger or smaller than it should be. It says why, and what
                      to do.
                    maxLength: 1024
                    type: string
                  zone:
                    description: zone is the zone to launch the new machine in.
                    maxLength: 63
                    type: string
                type: object
              member:
                description: member is the progress of an operation on a database
                  member.
                properties:
                  adopted:
                    description: |-
                      adopted is set if the member had a Failed hold, which this operation has taken over.
                      For the controller's own use.
                    type: boolean
                  database:
                    description: database is the name of the DatabaseCluster.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  down:
                    description: |-
                      down is set if the server was not running, so the operation did not have to stop its traffic.
                      For the controller's own use.
                    type: boolean
                  layout:
                    description: layout is the progress of a layout migration.
                    properties:
                      copyUID:
                        description: |-
                          copyUID is the UID of the ConfigMap that has a copy of the StatefulSet.
                          For the controller's own use.
                        maxLength: 64
                        type: string
                      newService:
                        description: newService is the StatefulSet's serviceName after
                          the migration.
                        maxLength: 63
                        type: string
                      oldService:
                        description: oldService is the StatefulSet's serviceName before
                          the migration.
                        maxLength: 63
                        type: string
                      recreated:
                        description: |-
                          recreated is set once the StatefulSet has been created again, and rackUID is its new UID.
                          For the controller's own use.
                        type: boolean
                      replicas:
                        description: replicas is the number of replicas that the StatefulSet
                          had, and gets again.
                        format: int32
                        type: integer
                      resumed:
                        description: |-
                          resumed is set if an earlier attempt saved that copy.
                          For the controller's own use.
                        type: boolean
                    required:
                    - newService
                    - replicas
                    type: object
                  new:
                    description: |-
                      new is set if a Join adds the member to its rack.
                      For the controller's own use.
                    type: boolean
                  operator:
                    description: operator is set if scylla-operator makes the change,
                      and the operation follows it.
                    properties:
                      kind:
                        description: kind is ScyllaCluster or ScyllaDBDatacenter.
                        maxLength: 63
                        type: string
                      name:
                        description: name is the name of the object of that kind whose
                          spec the operation edits.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      requested:
                        description: requested is set once that object's spec asks
                          for the change.
                        type: boolean
                      snapshotted:
                        description: snapshotted is how many members have taken their
                          snapshot before an upgrade.
                        format: int32
                        type: integer
                      upgraded:
                        description: upgraded is how many members have been seen in
                          service with the new image.
                        format: int32
                        type: integer
                      waitingSince:
                        description: waitingSince is when the operation began to wait
                          for the next member to be upgraded.
                        format: date-time
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  podUID:
                    description: podUID is the UID of the pod that the operation replaces.
                    maxLength: 64
                    type: string
                  rackUID:
                    description: rackUID is the UID of the member's StatefulSet. With
                      the pod's ordinal, it identifies the member.
                    maxLength: 64
                    type: string
                  serverID:
                    description: serverID is the host ID or UUID of the server that
                      the operation removes.
                    maxLength: 64
                    type: string
                  snapshot:
                    description: snapshot is the tag of the snapshot that an Upgrade
                      takes.
                    maxLength: 128
                    type: string
                required:
                - database
                - rackUID
                type: object
              message:
                description: message explains the reason, and names the objects involved.
                maxLength: 1024
                type: string
              moved:
                description: moved are the database members that were on the node.
                  The operation waits until they are in service again.
                items:
                  description: MovedMember is a database member that has to leave
                    the operation's node.
                  properties:
                    database:
                      description: database is the name of the DatabaseCluster.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    name:
                      description: name is the name of the pod, such as mysql-0.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?-(0|[1-9][0-9]{0,8})$
                      type: string
                    namespace:
                      description: namespace is the namespace of the DatabaseCluster.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - database
                  - name
                  - namespace
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  this status reflects.
                format: int64
                type: integer
              pausedAt:
                description: pausedAt is when the current pause took effect.
                format: date-time
                type: string
              pausedSeconds:
                description: pausedSeconds is how long the current phase has been
                  paused, not counting the current pause.
                format: int64
                type: integer
              phase:
                description: phase is the current step, such as Pending, Draining
                  or Succeeded.
                maxLength: 32
                type: string
              phaseStartedAt:
                description: phaseStartedAt is when the current phase was entered.
                format: date-time
                type: string
              preparedAhead:
                description: |-
                  preparedAhead is set while the operation has no slot, because its request's prepareAhead let it begin early.
                  It stops before its first disruption, and waits for its turn.
                type: boolean
              progress:
                description: |-
                  progress counts the finished work out of all work, such as 3/12. An operation counts pods, and a request counts
                  operations.
                maxLength: 32
                type: string
              progressAt:
                description: progressAt is when the work last made progress, plus
                  the length of any pause since then.
                format: date-time
                type: string
              readiness:
                description: readiness records what the node was like before the operation.
                  The readiness checks compare with it.
                properties:
                  bootID:
                    description: |-
                      bootID is the node's boot ID at the time of this record.
                      For the controller's own use.
                    maxLength: 128
                    type: string
                  daemons:
                    description: daemons are the node-critical DaemonSets that had
                      a Ready pod on the node.
                    items:
                      description: ReadyDaemon is a DaemonSet that had a Ready pod
                        on the node.
                      properties:
                        containers:
                          description: |-
                            containers is a hash that changes when the pod's containers restart.
                            For the controller's own use.
                          maxLength: 330
                          type: string
                        name:
                          description: name is the NAMESPACE/NAME of the DaemonSet.
                          maxLength: 330
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  moved:
                    description: |-
                      moved identifies the pods that a Cycle evicts. An entry is the UID of a controller whose pods are all the same,
                      or the NAMESPACE/NAME of one pod.
                      For the controller's own use.
                    items:
                      maxLength: 330
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  newNode:
                    description: |-
                      newNode is set if the node registered after its Join began, so there is no earlier state to compare with.
                      For the controller's own use.
                    type: boolean
                  newTaints:
                    description: |-
                      newTaints are the taints that most recently kept the node out of service, as KEY:EFFECT.
                      For the controller's own use.
                    items:
                      maxLength: 330
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  rebootSeenAt:
                    description: |-
                      rebootSeenAt is when the node was first seen Ready with another boot ID.
                      For the controller's own use.
                    format: date-time
                    type: string
                  taints:
                    description: taints are the taints that the node may have when
                      it enters service, as KEY:EFFECT.
                    items:
                      maxLength: 330
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              reason:
                description: reason says in one word why the work is waiting, or why
                  it ended. The runbook has a section for each reason.
                maxLength: 64
                type: string
              replacement:
                description: replacement is the new machine that a Cycle, or a Join
                  from a pool, has launched.
                properties:
                  fate:
                    description: |-
                      fate says what a rollback does with the machine. Kept means that pods may already run on it, so it stays.
                      Discarded means that a rollback has decided to terminate it.
                    enum:
                    - Kept
                    - Discarded
                    type: string
                  name:
                    description: name is the name of the Node.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  providerID:
                    description: providerID is the Node's spec.providerID, which identifies
                      its machine.
                    maxLength: 1024
                    type: string
                  uid:
                    description: uid is the UID of the Node.
                    maxLength: 64
                    type: string
                type: object
              requestedBy:
                description: requestedBy is who created the operation or the request.
                  A request's operations name the same user.
                properties:
                  name:
                    description: name is a user's name, or nodeoperationpolicy/NAME
                      for a policy. Read it together with verification.
                    maxLength: 320
                    type: string
                  verification:
                    description: |-
                      verification says how far the name can be trusted. Verified: the API server checked it against the caller's
                      identity. Unverified: the caller gave the name, and nothing is known to have checked it. FieldManager: no name was
                      given, so this is only what the client program calls itself. Unknown: there is no name at all.
                    enum:
                    - Verified
                    - Unverified
                    - FieldManager
                    - Unknown
                    type: string
                required:
                - verification
                type: object
              startedAt:
                description: startedAt is when the work left the phase Pending.
                format: date-time
                type: string
              stuckAt:
                description: stuckAt is when the Stuck condition becomes true, unless
                  there is progress before then.
                format: date-time
                type: string
              switchover:
                description: switchover is set while the operation moves a database's
                  primary to another member.
                properties:
                  database:
                    description: database is the name of the DatabaseCluster.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  from:
                    description: from is the old primary.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: namespace is the namespace of the DatabaseCluster.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  step:
                    description: |-
                      step is Fencing (the last checks), Promoting (the writes move to the new primary), Repointing (the replicas follow
                      the new primary) or Verifying. Once Promoting has begun, the switchover cannot be cancelled.
                    enum:
                    - Fencing
                    - Promoting
                    - Repointing
                    - Verifying
                    type: string
                  stepStartedAt:
                    description: stepStartedAt is when the step began.
                    format: date-time
                    type: string
                  to:
                    description: to is the new primary. If the database's operator
                      chooses the new primary, this can change during Promoting.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - database
                - from
                - namespace
                - step
                - to
                type: object
              target:
                description: target identifies the node. The operation never acts
                  on a new node with the same name.
                properties:
                  name:
                    description: name is the name of the Node.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  providerID:
                    description: providerID is the Node's spec.providerID, which identifies
                      its machine.
                    maxLength: 1024
                    type: string
                  uid:
                    description: uid is the UID of the Node.
                    maxLength: 64
                    type: string
                type: object
              targetLabels:
                additionalProperties:
                  description: LabelValue is the value of a label.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: |-
                  targetLabels are the labels of a node that is to be removed. If its Node object
                  is deleted first, they still tell which volumes are pinned to the machine.
                maxProperties: 64
                type: object
              upgrade:
                description: upgrade is the state of the upgrade.
                properties:
                  bootID:
                    description: bootID is the node's boot ID before the upgrade.
                    maxLength: 128
                    type: string
                  earlierFailure:
                    description: earlierFailure is set if an earlier Upgrade of the
                      same target failed.
                    properties:
                      checksOnly:
                        description: checksOnly is set if the target already has the
                          version, so only the checks run again.
                        type: boolean
                      displaced:
                        description: displaced are the workloads that the failed Upgrade
                          was still waiting for because of awaitWorkloads.
                        items:
                          description: Workload is a ReplicaSet or a StatefulSet.
                          properties:
                            kind:
                              description: kind is ReplicaSet or StatefulSet.
                              maxLength: 63
                              type: string
                            name:
                              description: name is the name of the workload.
                              maxLength: 253
                              type: string
                            namespace:
                              description: namespace is the namespace of the workload.
                              maxLength: 63
                              type: string
                          required:
                          - kind
                          - name
                          - namespace
                          type: object
                        maxItems: 1024
                        type: array
                        x-kubernetes-list-type: atomic
                      held:
                        description: held is set if the target had a Failed hold when
                          this operation started.
                        type: boolean
                      request:
                        description: |-
                          request is the request named in that hold. If this operation fails too, a retry of that request can still
                          upgrade the target.
                        maxLength: 253
                        type: string
                    type: object
                  earlyRebootAt:
                    description: |-
                      earlyRebootAt is when the controller noticed a reboot that happened before the Job's pod had started.
                      The controller uses it to decide whether the Job caused the reboot.
                    format: date-time
                    type: string
                  fromVersion:
                    description: fromVersion is the kubelet's version before the upgrade.
                    maxLength: 128
                    type: string
                  job:
                    description: job is the Job that performs the upgrade.
                    properties:
                      name:
                        description: name is the name of the Job.
                        maxLength: 63
                        type: string
                      uid:
                        description: uid is the UID of the Job.
                        maxLength: 64
                        type: string
                    required:
                    - name
                    - uid
                    type: object
                  prepareJob:
                    description: prepareJob is the Job that runs the template's prepare
                      stage, before the node is cordoned.
                    properties:
                      name:
                        description: name is the name of the Job.
                        maxLength: 63
                        type: string
                      uid:
                        description: uid is the UID of the Job.
                        maxLength: 64
                        type: string
                    required:
                    - name
                    - uid
                    type: object
                type: object
              wantedLock:
                description: |-
                  wantedLock is a database lock that the operation needs, and did not get when it started.
                  For the controller's own use.
                maxLength: 400
                type: string
              warning:
                description: warning describes a write that the API server refused.
                  The operation continued without it.
                maxLength: 1024
                type: string
              yields:
                description: |-
                  yields counts how often the operation has given up locks: to go back to the
                  queue before its first disruption, or to end a deadlock with another operation.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.node
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
