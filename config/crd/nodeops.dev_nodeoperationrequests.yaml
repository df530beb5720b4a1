---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeoperationrequests.nodeops.dev
spec:
  group: nodeops.dev
  names:
    categories:
    - nodeops
    kind: NodeOperationRequest
    listKind: NodeOperationRequestList
    plural: nodeoperationrequests
    shortNames:
    - nopr
    singular: nodeoperationrequest
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.type
      name: Type
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.stage
      name: Stage
      type: string
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.stuck
      name: Stuck
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nextWindow
      name: Next Window
      priority: 1
      type: string
    - jsonPath: .status.estimatedFinishAt
      name: Estimated Finish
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
          NodeOperationRequest runs one kind of operation on many nodes or database members.
          It creates a queued NodeOperation for every target, and starts them as its limits
          allow. Deleting an unfinished request cancels it.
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
              spec says what to do, to which targets, and within which limits. After the
              request is created, a field can be changed only if its description says so.
            properties:
              after:
                description: after names requests that must succeed before this one
                  chooses its targets.
                items:
                  description: ObjectName is the name of a Kubernetes object.
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              cancel:
                description: cancel cancels every unfinished operation. Can be set
                  at any time, but cannot be unset.
                type: boolean
              concurrency:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  concurrency is how many operations run at once: a count, or a percentage of
                  the targets, rounded down but at least 1. The default is 1. Can be changed while the request runs.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 1 to 10000, or a percentage from 1%
                    to 100%
                  rule: 'type(self) == int ? self >= 1 && self <= 10000 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              concurrencyPerGroup:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  concurrencyPerGroup is how many operations run at once in one group: a
                  count, or a percentage of that group's targets. Can be changed while the request runs.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 1 to 10000, or a percentage from 1%
                    to 100%
                  rule: 'type(self) == int ? self >= 1 && self <= 10000 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              count:
                description: count is how many machines a Join adds to template.pool.
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
              database:
                description: |-
                  database chooses the members of a DatabaseCluster. They are handled one at a
                  time: the highest ordinal first, and the primary last.
                properties:
                  name:
                    description: name is the name of the DatabaseCluster.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: namespace is the namespace of the DatabaseCluster.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  rack:
                    description: rack names one StatefulSet of the database. The default
                      is all of them.
                    maxLength: 63
                    minLength: 1
                    type: string
                  replicas:
                    description: replicas is the number of members that a Join or
                      a Decommission scales the rack to.
                    format: int32
                    maximum: 200
                    minimum: 0
                    type: integer
                required:
                - name
                - namespace
                type: object
                x-kubernetes-validations:
                - fieldPath: .replicas
                  message: replicas needs rack
                  rule: '!has(self.replicas) || has(self.rack)'
              groupBy:
                description: |-
                  groupBy is a node label, such as topology.kubernetes.io/zone. Nodes with the same
                  value form a group. Nodes without the label form one more group.
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
              healthChecks:
                description: |-
                  healthChecks are watched from before the first operation starts until the request
                  ends. Operations start only while all of them pass. One that fails halts the
                  request until retry is raised. Can be changed while the request runs.
                items:
                  description: HealthCheck is a check that halts a request when it
                    fails.
                  properties:
                    for:
                      description: |-
                        for is how long the check must have passed without a break.
                        The time starts again whenever the controller could not observe the check.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                    name:
                      description: name identifies the check in status and messages.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    objects:
                      description: objects passes while a CEL expression is true for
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
                    tolerateFor:
                      description: |-
                        tolerateFor is how long the check may fail before the request halts. No
                        operation starts in that time. By default, the first failure halts the request.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: one of prometheus and objects is required
                    rule: has(self.prometheus) || has(self.objects)
                  - message: set only one of prometheus and objects
                    rule: '!has(self.prometheus) || !has(self.objects)'
                  - message: for needs prometheus or objects
                    rule: '!has(self.__for__) || has(self.prometheus) || has(self.objects)'
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              interval:
                description: interval is the least time between the starts of two
                  operations. Can be changed while the request runs.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in h, m, s or ms, such as 90s
                    or 2h30m, of at most 8760h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    > duration('0s') && duration(self) <= duration('8760h')
              maxFailures:
                description: maxFailures is how many operations may fail. One more
                  halts the request. Can be changed while the request runs.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  maxUnavailable is how many of the selected nodes may be unavailable: a count, or a percentage
                  of the targets. A node is unavailable while it has a running operation or a hold, or is cordoned
                  or NotReady for any reason. The limit also applies to other operations on those nodes.
                  Can be changed while the request runs.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 1 to 10000, or a percentage from 1%
                    to 100%
                  rule: 'type(self) == int ? self >= 1 && self <= 10000 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              nodeSelector:
                description: |-
                  nodeSelector chooses the nodes that have these labels when the request
                  starts. Nodes that are added later, such as replacements, are not targets.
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
              nodes:
                description: nodes chooses nodes by name.
                items:
                  description: ObjectName is the name of a Kubernetes object.
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 10000
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              oneGroupAtATime:
                description: |-
                  oneGroupAtATime finishes each group before it starts the next, in order of name.
                  Can be changed while the request runs.
                type: boolean
              paused:
                description: paused stops new operations from starting. Running operations
                  continue. Can be changed while the request runs.
                type: boolean
              prepareAhead:
                description: |-
                  prepareAhead is how many queued nodes may run up to their first disruption, outside concurrency. A Cycle
                  then has its replacement Ready when its turn comes, and an Upgrade has its packages downloaded.
                  A Cycle has up to this many machines more. Can be changed while the request runs.
                format: int32
                maximum: 1000
                minimum: 0
                type: integer
              retry:
                description: |-
                  retry is a counter. Raise it to run the failed targets again, or to
                  continue after a health check has halted the request. Can be changed at any time.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              skipFailed:
                description: |-
                  skipFailed names failed targets to give up on: nodes, members, or the slots
                  of a Join by count. Each counts as skipped and is not retried, so the request
                  can succeed without it. A hold on the target is not removed. Can be changed at any time.
                items:
                  description: ObjectName is the name of a Kubernetes object.
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 10000
                type: array
                x-kubernetes-list-type: set
              skipMissing:
                description: skipMissing skips a name in nodes that does not exist,
                  instead of failing the request.
                type: boolean
              stages:
                description: |-
                  stages run the operations on a few targets first. The remaining targets
                  follow the last stage. concurrency and the other limits apply in every stage.
                  Can be changed while the request runs.
                items:
                  description: Stage is one step of a rollout, such as a canary.
                  properties:
                    approval:
                      description: |-
                        approval waits for a person after the soak. To approve stage N, run kubectl nodeops approve,
                        or annotate the request with approved.nodeops.dev/stage-N=true. The first stage is 1.
                      type: boolean
                    nodes:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        nodes is how many targets are updated when this stage ends, including those of earlier stages.
                        It is a count, or a percentage of all targets, rounded down but at least 1.
                        A target that was already up to date, was skipped or has failed does not count.
                      pattern: ^(100|[1-9][0-9]?)%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a count from 1 to 10000, or a percentage
                          from 1% to 100%
                        rule: 'type(self) == int ? self >= 1 && self <= 10000 : self.endsWith(''%'')
                          && size(self) <= 4 && self != ''0%'''
                    soak:
                      description: soak is how long to wait, and watch the health
                        checks, after the stage's operations have ended.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                  required:
                  - nodes
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              steerPods:
                description: |-
                  steerPods puts a PreferNoSchedule taint on the nodes that are still queued, so
                  that evicted pods prefer nodes that will not be drained next.
                type: boolean
              template:
                description: |-
                  template is the operation to run on each target. The fields that can be changed on a running operation can be
                  changed here too, but that affects only retries. To change existing operations too, use kubectl nodeops set.
                properties:
                  cycle:
                    description: cycle says whether a Cycle adds the new node before
                      it removes the old one.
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
                        description: gracePeriodSeconds overrides the termination
                          grace period of each evicted pod.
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
                            && duration(self) > duration('0s') && duration(self) <=
                            duration('8760h')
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
                                    description: SelectorRequirement relates a label
                                      to a set of values.
                                    properties:
                                      key:
                                        description: key is the label's key.
                                        maxLength: 317
                                        pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                        type: string
                                      operator:
                                        description: operator is In, NotIn, Exists
                                          or DoesNotExist.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: values are the values for In
                                          and NotIn. Leave it empty for Exists and
                                          DoesNotExist.
                                        items:
                                          description: LabelValue is the value of
                                            a label.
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
                                    - message: values is required with In and NotIn,
                                        and not allowed with Exists and DoesNotExist
                                      rule: (self.operator in ['In', 'NotIn']) ==
                                        (has(self.values) && size(self.values) > 0)
                                  maxItems: 16
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    description: LabelValue is the value of a label.
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                  description: matchLabels are labels that must all
                                    be present with these values.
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
                          description: approval passes when the operation has the
                            annotation approved.nodeops.dev/NAME=true.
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
                          - message: must be a positive duration in h, m, s or ms,
                              such as 90s or 2h30m, of at most 8760h
                            rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                              && duration(self) > duration('0s') && duration(self)
                              <= duration('8760h')
                        http:
                          description: http passes when the node answers an HTTP request
                            with an accepted status code.
                          properties:
                            acceptedCodes:
                              description: acceptedCodes are the status codes that
                                pass. The default is any 2xx.
                              items:
                                format: int32
                                maximum: 599
                                minimum: 200
                                type: integer
                              maxItems: 16
                              type: array
                              x-kubernetes-list-type: set
                            bodyPattern:
                              description: bodyPattern is a regular expression (RE2)
                                that the reply's body must match. With it, a body
                                over 64 KiB does not pass.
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
                              description: path starts with a slash, and may have
                                a query. The default is /.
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
                              description: scheme is HTTP, the default, or HTTPS.
                                The controller's flags set the certificates.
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
                            rule: '!has(self.bodyPattern) || !has(self.method) ||
                              self.method != ''HEAD'''
                        job:
                          description: job passes when a Job succeeds. The Job runs
                            only once.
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
                          description: objects passes when a CEL expression is true
                            for every matching Kubernetes object.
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
                              description: selector limits the check to objects with
                                these labels.
                              properties:
                                matchExpressions:
                                  description: matchExpressions are requirements that
                                    must all be met.
                                  items:
                                    description: SelectorRequirement relates a label
                                      to a set of values.
                                    properties:
                                      key:
                                        description: key is the label's key.
                                        maxLength: 317
                                        pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                        type: string
                                      operator:
                                        description: operator is In, NotIn, Exists
                                          or DoesNotExist.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: values are the values for In
                                          and NotIn. Leave it empty for Exists and
                                          DoesNotExist.
                                        items:
                                          description: LabelValue is the value of
                                            a label.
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
                                    - message: values is required with In and NotIn,
                                        and not allowed with Exists and DoesNotExist
                                      rule: (self.operator in ['In', 'NotIn']) ==
                                        (has(self.values) && size(self.values) > 0)
                                  maxItems: 16
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    description: LabelValue is the value of a label.
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                  description: matchLabels are labels that must all
                                    be present with these values.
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
                      - message: exactly one of http, job, prometheus, objects and
                          approval is required
                        rule: '[has(self.http), has(self.job), has(self.prometheus),
                          has(self.objects), has(self.approval)].exists_one(set, set)'
                      - message: for needs prometheus or objects
                        rule: '!has(self.__for__) || has(self.prometheus) || has(self.objects)'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: each hook needs a name of its own
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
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
                  pool:
                    description: pool is the machine provider's pool to add a machine
                      to. Join only.
                    maxLength: 255
                    minLength: 1
                    pattern: ^[^\x00-\x1f\x7f]*$
                    type: string
                  reason:
                    description: reason is free text that says why the operation is
                      needed.
                    maxLength: 1024
                    type: string
                  skipReadinessChecks:
                    description: |-
                      skipReadinessChecks skips the checks that a new or upgraded node can take workloads, such as
                      startup taints and critical DaemonSets. The node must still be Ready. Can be changed while the operation runs.
                    type: boolean
                  stuckAfter:
                    additionalProperties:
                      description: Duration is a length of time such as 90s, 45m or
                        2h30m, of at most a year.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                    description: |-
                      stuckAfter overrides how long each phase that it names may make no progress before the operation
                      counts as stuck. At most half of the phase's timeout applies. Can be changed while the operation runs.
                    maxProperties: 32
                    type: object
                  timeouts:
                    additionalProperties:
                      description: Duration is a length of time such as 90s, 45m or
                        2h30m, of at most a year.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                    description: |-
                      timeouts overrides the default timeout of each phase that it names, such as Draining: 3h.
                      Can be changed while the operation runs.
                    maxProperties: 32
                    type: object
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
                    description: upgrade says what an Upgrade runs, and what proves
                      that it worked.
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
                  message: 'drain.localVolumes: Discard is only for a Decommission
                    or a Cycle'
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
                  message: hooks at BeforeTerminate run only in a Decommission or
                    a Cycle
                  rule: '!has(self.hooks) || self.type in [''Decommission'', ''Cycle'']
                    || self.hooks.all(h, h.at != ''BeforeTerminate'')'
                - fieldPath: .hooks
                  message: hooks at BeforeService never run in a Drain or a Decommission
                  rule: '!has(self.hooks) || !(self.type in [''Drain'', ''Decommission''])
                    || self.hooks.all(h, h.at != ''BeforeService'')'
                - fieldPath: .hooks
                  message: hooks of kind http need a node, and there is none at that
                    point
                  rule: '!has(self.hooks) || self.hooks.all(h, !has(h.http) || !(has(self.pool)
                    && h.at == ''BeforeStart'' || self.type == ''Decommission'' &&
                    h.at == ''AfterService''))'
                - fieldPath: .timeouts
                  message: 'timeouts takes these phases for type Drain: Validating,
                    PreStartHooks, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                    RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                    AwaitingMember, Settling, RollingBack, Quiescing'
                  rule: '!has(self.timeouts) || self.type != ''Drain'' || self.timeouts.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Cordoning'', ''PreDrainHooks'',
                    ''WaitingPods'', ''HandingOver'', ''RemovingLabels'', ''Draining'',
                    ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'', ''AwaitingMember'',
                    ''Settling'', ''RollingBack'', ''Quiescing''])'
                - fieldPath: .timeouts
                  message: 'timeouts takes these phases for type Join: Validating,
                    PreStartHooks, Provisioning, AwaitingReady, Verifying, Uncordoning,
                    Settling, RollingBack, ScalingUp, AwaitingMember, Registering'
                  rule: '!has(self.timeouts) || self.type != ''Join'' || self.timeouts.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Provisioning'',
                    ''AwaitingReady'', ''Verifying'', ''Uncordoning'', ''Settling'',
                    ''RollingBack'', ''ScalingUp'', ''AwaitingMember'', ''Registering''])'
                - fieldPath: .timeouts
                  message: 'timeouts takes these phases for type Upgrade: Validating,
                    PreStartHooks, Preparing, Cordoning, PreDrainHooks, WaitingPods,
                    HandingOver, RemovingLabels, Draining, Forcing, DetachingVolumes,
                    AwaitingLoadBalancer, PreUpgradeHooks, Upgrading, AwaitingReady,
                    Verifying, Uncordoning, AwaitingMember, Settling, RollingBack,
                    Registering, ScalingDown, Forgetting, Recreating, Marking, Quiescing,
                    Snapshotting, Restarting, AwaitingOperator'
                  rule: '!has(self.timeouts) || self.type != ''Upgrade'' || self.timeouts.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Preparing'', ''Cordoning'',
                    ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'', ''RemovingLabels'',
                    ''Draining'', ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'',
                    ''PreUpgradeHooks'', ''Upgrading'', ''AwaitingReady'', ''Verifying'',
                    ''Uncordoning'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                    ''Registering'', ''ScalingDown'', ''Forgetting'', ''Recreating'',
                    ''Marking'', ''Quiescing'', ''Snapshotting'', ''Restarting'',
                    ''AwaitingOperator''])'
                - fieldPath: .timeouts
                  message: 'timeouts takes these phases for type Decommission: Validating,
                    PreStartHooks, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                    RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                    PreTerminateHooks, Terminating, DeletingNode, AwaitingMember,
                    Settling, RollingBack, Leaving, ScalingDown, Forgetting'
                  rule: '!has(self.timeouts) || self.type != ''Decommission'' || self.timeouts.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Cordoning'', ''PreDrainHooks'',
                    ''WaitingPods'', ''HandingOver'', ''RemovingLabels'', ''Draining'',
                    ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'', ''PreTerminateHooks'',
                    ''Terminating'', ''DeletingNode'', ''AwaitingMember'', ''Settling'',
                    ''RollingBack'', ''Leaving'', ''ScalingDown'', ''Forgetting''])'
                - fieldPath: .timeouts
                  message: 'timeouts takes these phases for type Cycle: Validating,
                    PreStartHooks, Provisioning, AwaitingReady, Verifying, Uncordoning,
                    SettlingReplacement, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                    RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                    PreTerminateHooks, Terminating, DeletingNode, AwaitingMember,
                    Settling, RollingBack, Quiescing, Restarting'
                  rule: '!has(self.timeouts) || self.type != ''Cycle'' || self.timeouts.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Provisioning'',
                    ''AwaitingReady'', ''Verifying'', ''Uncordoning'', ''SettlingReplacement'',
                    ''Cordoning'', ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'',
                    ''RemovingLabels'', ''Draining'', ''Forcing'', ''DetachingVolumes'',
                    ''AwaitingLoadBalancer'', ''PreTerminateHooks'', ''Terminating'',
                    ''DeletingNode'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                    ''Quiescing'', ''Restarting''])'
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
                  message: 'stuckAfter takes these phases for type Join: Validating,
                    PreStartHooks, Provisioning, AwaitingReady, Verifying, Uncordoning,
                    Settling, RollingBack, ScalingUp, AwaitingMember, Registering'
                  rule: '!has(self.stuckAfter) || self.type != ''Join'' || self.stuckAfter.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Provisioning'',
                    ''AwaitingReady'', ''Verifying'', ''Uncordoning'', ''Settling'',
                    ''RollingBack'', ''ScalingUp'', ''AwaitingMember'', ''Registering''])'
                - fieldPath: .stuckAfter
                  message: 'stuckAfter takes these phases for type Upgrade: Validating,
                    PreStartHooks, Preparing, Cordoning, PreDrainHooks, WaitingPods,
                    HandingOver, RemovingLabels, Draining, Forcing, DetachingVolumes,
                    AwaitingLoadBalancer, PreUpgradeHooks, Upgrading, AwaitingReady,
                    Verifying, Uncordoning, AwaitingMember, Settling, RollingBack,
                    Registering, ScalingDown, Forgetting, Recreating, Marking, Quiescing,
                    Snapshotting, Restarting, AwaitingOperator'
                  rule: '!has(self.stuckAfter) || self.type != ''Upgrade'' || self.stuckAfter.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Preparing'', ''Cordoning'',
                    ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'', ''RemovingLabels'',
                    ''Draining'', ''Forcing'', ''DetachingVolumes'', ''AwaitingLoadBalancer'',
                    ''PreUpgradeHooks'', ''Upgrading'', ''AwaitingReady'', ''Verifying'',
                    ''Uncordoning'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                    ''Registering'', ''ScalingDown'', ''Forgetting'', ''Recreating'',
                    ''Marking'', ''Quiescing'', ''Snapshotting'', ''Restarting'',
                    ''AwaitingOperator''])'
                - fieldPath: .stuckAfter
                  message: 'stuckAfter takes these phases for type Decommission: Validating,
                    PreStartHooks, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                    RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                    PreTerminateHooks, Terminating, DeletingNode, AwaitingMember,
                    Settling, RollingBack, Leaving, ScalingDown, Forgetting'
                  rule: '!has(self.stuckAfter) || self.type != ''Decommission'' ||
                    self.stuckAfter.all(phase, phase in [''Validating'', ''PreStartHooks'',
                    ''Cordoning'', ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'',
                    ''RemovingLabels'', ''Draining'', ''Forcing'', ''DetachingVolumes'',
                    ''AwaitingLoadBalancer'', ''PreTerminateHooks'', ''Terminating'',
                    ''DeletingNode'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                    ''Leaving'', ''ScalingDown'', ''Forgetting''])'
                - fieldPath: .stuckAfter
                  message: 'stuckAfter takes these phases for type Cycle: Validating,
                    PreStartHooks, Provisioning, AwaitingReady, Verifying, Uncordoning,
                    SettlingReplacement, Cordoning, PreDrainHooks, WaitingPods, HandingOver,
                    RemovingLabels, Draining, Forcing, DetachingVolumes, AwaitingLoadBalancer,
                    PreTerminateHooks, Terminating, DeletingNode, AwaitingMember,
                    Settling, RollingBack, Quiescing, Restarting'
                  rule: '!has(self.stuckAfter) || self.type != ''Cycle'' || self.stuckAfter.all(phase,
                    phase in [''Validating'', ''PreStartHooks'', ''Provisioning'',
                    ''AwaitingReady'', ''Verifying'', ''Uncordoning'', ''SettlingReplacement'',
                    ''Cordoning'', ''PreDrainHooks'', ''WaitingPods'', ''HandingOver'',
                    ''RemovingLabels'', ''Draining'', ''Forcing'', ''DetachingVolumes'',
                    ''AwaitingLoadBalancer'', ''PreTerminateHooks'', ''Terminating'',
                    ''DeletingNode'', ''AwaitingMember'', ''Settling'', ''RollingBack'',
                    ''Quiescing'', ''Restarting''])'
              ttlSecondsAfterFinished:
                description: |-
                  ttlSecondsAfterFinished deletes the request and its operations this long after it
                  ends. It is ignored while an operation has leftovers. It is also ignored on a request
                  that Flux or Argo CD manages, because they would create and run it again. Can be changed at any time.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              windows:
                description: |-
                  windows are the maintenance windows in which operations may start. An operation that has
                  cordoned its node continues after the window closes. The default is any time.
                  Can be changed while the request runs.
                items:
                  description: Window is a recurring maintenance window.
                  properties:
                    duration:
                      description: duration is how long the window stays open.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in h, m, s or ms, such
                          as 90s or 2h30m, of at most 8760h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                          && duration(self) > duration('0s') && duration(self) <=
                          duration('8760h')
                    schedule:
                      description: |-
                        schedule is when the window opens: five cron fields, or a name such as @daily. In the day of
                        week, sat#2 means the second Saturday of the month, and sat#L means the last one.
                      maxLength: 128
                      minLength: 1
                      type: string
                    timeZone:
                      description: timeZone is the IANA zone of the schedule, such
                        as Europe/Berlin. The default is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: exactly one of nodeSelector, nodes, count and database is required
              rule: '[has(self.nodeSelector), has(self.nodes), has(self.count), has(self.database)].exists_one(set,
                set)'
            - fieldPath: .database.replicas
              message: database.rack and database.replicas are required for a Join
                or a Decommission, and replicas is not allowed otherwise
              rule: '!has(self.database) || has(self.database.replicas) == (self.template.type
                in [''Join'', ''Decommission''])'
            - fieldPath: .database
              message: groupBy, maxUnavailable and steerPods cannot be used with database
              rule: '!has(self.database) || !has(self.groupBy) && !has(self.maxUnavailable)
                && !self.?steerPods.orValue(false)'
            - fieldPath: .template.upgrade
              message: template.upgrade.template is for nodes; image and layout are
                for a database
              rule: '!has(self.template.upgrade) || has(self.template.upgrade.template)
                != has(self.database)'
            - fieldPath: .template.decommission
              message: template.decommission is only for a database
              rule: '!has(self.template.decommission) || has(self.database)'
            - fieldPath: .template
              message: template.drain and template.cycle are not for a database
              rule: '!has(self.database) || !has(self.template.drain) && !has(self.template.cycle)'
            - fieldPath: .template
              message: template.holdDueAt is not for a database
              rule: '!has(self.database) || !has(self.template.holdDueAt)'
            - fieldPath: .template.hooks
              message: hooks on a member run at BeforeStart, AfterService or OnRollback,
                and are not of kind http
              rule: '!has(self.database) || !has(self.template.hooks) || self.template.hooks.all(h,
                !has(h.http) && h.at in [''BeforeStart'', ''AfterService'', ''OnRollback''])'
            - fieldPath: .database
              message: database is immutable
              rule: 'has(self.database) ? has(oldSelf.database) && self.database ==
                oldSelf.database : !has(oldSelf.database)'
            - fieldPath: .count
              message: count and template.pool go together
              rule: has(self.count) == has(self.template.pool)
            - fieldPath: .nodeSelector
              message: nodeSelector is empty, and would select every node
              rule: '!has(self.nodeSelector) || has(self.nodeSelector.matchLabels)
                && size(self.nodeSelector.matchLabels) > 0 || has(self.nodeSelector.matchExpressions)
                && size(self.nodeSelector.matchExpressions) > 0'
            - fieldPath: .skipMissing
              message: skipMissing is only for nodes
              rule: '!self.?skipMissing.orValue(false) || has(self.nodes)'
            - fieldPath: .groupBy
              message: groupBy cannot be used with count
              rule: '!has(self.groupBy) || !has(self.count)'
            - fieldPath: .concurrencyPerGroup
              message: concurrencyPerGroup needs groupBy
              rule: '!has(self.concurrencyPerGroup) || has(self.groupBy)'
            - fieldPath: .oneGroupAtATime
              message: oneGroupAtATime needs groupBy
              rule: '!self.?oneGroupAtATime.orValue(false) || has(self.groupBy)'
            - fieldPath: .steerPods
              message: steerPods is not for a Join
              rule: '!self.?steerPods.orValue(false) || self.template.type != ''Join'''
            - fieldPath: .prepareAhead
              message: prepareAhead is not for a Join or a database
              rule: self.?prepareAhead.orValue(0) == 0 || !has(self.database) && self.template.type
                != 'Join'
            - fieldPath: .nodeSelector
              message: nodeSelector is immutable
              rule: 'has(self.nodeSelector) ? has(oldSelf.nodeSelector) && self.nodeSelector
                == oldSelf.nodeSelector : !has(oldSelf.nodeSelector)'
            - fieldPath: .nodes
              message: nodes is immutable
              rule: 'has(self.nodes) ? has(oldSelf.nodes) && self.nodes == oldSelf.nodes
                : !has(oldSelf.nodes)'
            - fieldPath: .count
              message: count is immutable
              rule: 'has(self.count) ? has(oldSelf.count) && self.count == oldSelf.count
                : !has(oldSelf.count)'
            - fieldPath: .template
              message: template.type is immutable
              rule: self.template.type == oldSelf.template.type
            - fieldPath: .template
              message: template.pool is immutable
              rule: '(has(self.template.pool) ? self.template.pool : "") == (has(oldSelf.template.pool)
                ? oldSelf.template.pool : "")'
            - fieldPath: .template
              message: template.reason is immutable
              rule: '(has(self.template.reason) ? self.template.reason : "") == (has(oldSelf.template.reason)
                ? oldSelf.template.reason : "")'
            - fieldPath: .template
              message: template.upgrade is immutable
              rule: '(has(self.template.upgrade) ? [self.template.upgrade] : []) ==
                (has(oldSelf.template.upgrade) ? [oldSelf.template.upgrade] : [])'
            - fieldPath: .template
              message: template.cycle is immutable
              rule: '(has(self.template.cycle) ? [self.template.cycle] : []) == (has(oldSelf.template.cycle)
                ? [oldSelf.template.cycle] : [])'
            - fieldPath: .template
              message: template.decommission is immutable
              rule: '(has(self.template.decommission) ? [self.template.decommission]
                : []) == (has(oldSelf.template.decommission) ? [oldSelf.template.decommission]
                : [])'
            - fieldPath: .template
              message: template.hooks is immutable
              rule: '(has(self.template.hooks) ? self.template.hooks : []) == (has(oldSelf.template.hooks)
                ? oldSelf.template.hooks : [])'
            - fieldPath: .template
              message: template.drain.removeLabels is immutable
              rule: '(has(self.template.drain) && has(self.template.drain.removeLabels)
                ? self.template.drain.removeLabels : []) == (has(oldSelf.template.drain)
                && has(oldSelf.template.drain.removeLabels) ? oldSelf.template.drain.removeLabels
                : [])'
            - fieldPath: .template
              message: template.drain.gracePeriodSeconds is immutable
              rule: '(has(self.template.drain) && has(self.template.drain.gracePeriodSeconds)
                ? self.template.drain.gracePeriodSeconds : 0) == (has(oldSelf.template.drain)
                && has(oldSelf.template.drain.gracePeriodSeconds) ? oldSelf.template.drain.gracePeriodSeconds
                : 0)'
            - fieldPath: .template
              message: template.drain.loadBalancerDelay is immutable
              rule: '(has(self.template.drain) && has(self.template.drain.loadBalancerDelay)
                ? self.template.drain.loadBalancerDelay : "") == (has(oldSelf.template.drain)
                && has(oldSelf.template.drain.loadBalancerDelay) ? oldSelf.template.drain.loadBalancerDelay
                : "")'
            - fieldPath: .template
              message: template.drain.localVolumes is immutable
              rule: '(has(self.template.drain) && has(self.template.drain.localVolumes)
                ? self.template.drain.localVolumes : ''Block'') == (has(oldSelf.template.drain)
                && has(oldSelf.template.drain.localVolumes) ? oldSelf.template.drain.localVolumes
                : ''Block'')'
            - fieldPath: .template
              message: template.drain.awaitWorkloads is immutable
              rule: self.template.?drain.?awaitWorkloads.orValue(false) == oldSelf.template.?drain.?awaitWorkloads.orValue(false)
            - fieldPath: .after
              message: after is immutable
              rule: '(has(self.after) ? self.after : []) == (has(oldSelf.after) ?
                oldSelf.after : [])'
            - fieldPath: .groupBy
              message: groupBy is immutable
              rule: 'has(self.groupBy) ? has(oldSelf.groupBy) && self.groupBy == oldSelf.groupBy
                : !has(oldSelf.groupBy)'
            - fieldPath: .steerPods
              message: steerPods is immutable
              rule: self.?steerPods.orValue(false) == oldSelf.?steerPods.orValue(false)
            - fieldPath: .skipMissing
              message: skipMissing is immutable
              rule: self.?skipMissing.orValue(false) == oldSelf.?skipMissing.orValue(false)
            - fieldPath: .cancel
              message: cancel cannot be taken back
              rule: self.?cancel.orValue(false) || !oldSelf.?cancel.orValue(false)
            - fieldPath: .retry
              message: retry can only be raised
              rule: self.?retry.orValue(0) >= oldSelf.?retry.orValue(0)
          status:
            default:
              observedGeneration: 0
              phase: Pending
            description: status counts the request's operations, and says what the
              request is waiting for.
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
              estimatedFinishAt:
                description: |-
                  estimatedFinishAt is when the request should end, judging by its finished operations.
                  It is unset until one has succeeded, and while the request is paused or needs a person.
                format: date-time
                type: string
              failed:
                description: failed is how many targets have failed.
                format: int32
                type: integer
              failures:
                description: |-
                  failures records failed operations, so that their targets still count as
                  failed, and can be retried, after the operations are deleted. The first 16 are
                  recorded as soon as they fail. Later ones are recorded only when they are being deleted.
                items:
                  description: FailedOperation is a target's last failed operation,
                    with all that a retry needs.
                  properties:
                    afterRemoval:
                      description: afterRemoval is true if an attempt removed the
                        node, and failed afterwards. A retry cannot fix that.
                      type: boolean
                    group:
                      description: group is the target's group.
                      maxLength: 253
                      type: string
                    name:
                      description: name is the name of the operation.
                      maxLength: 253
                      type: string
                    reason:
                      description: reason is why the operation failed.
                      maxLength: 64
                      type: string
                    retry:
                      description: retry is the value of spec.retry that the operation
                        was created for.
                      format: int32
                      type: integer
                    target:
                      description: target is the name of the node or the member. For
                        a Join with spec.count, it is the machine's number, from 1.
                      maxLength: 253
                      type: string
                    targetUID:
                      description: targetUID is the operation's spec.targetUID.
                      maxLength: 64
                      type: string
                    uid:
                      description: uid is the UID of the operation.
                      maxLength: 64
                      type: string
                  required:
                  - name
                  - target
                  type: object
                maxItems: 512
                type: array
                x-kubernetes-list-type: atomic
              finishedAt:
                description: finishedAt is when the work succeeded, failed or was
                  cancelled.
                format: date-time
                type: string
              groups:
                description: groups has an entry for each group. If there are more
                  than 24, finished groups are left out first.
                items:
                  description: GroupStatus is the state of one group of targets.
                  properties:
                    done:
                      description: done is how many of the targets have succeeded.
                      format: int32
                      type: integer
                    members:
                      description: members is how many nodes the group has now. It
                        counts the selected nodes and their replacements.
                      format: int32
                      type: integer
                    name:
                      description: name is the value of the groupBy label. It is empty
                        for nodes without it.
                      maxLength: 63
                      type: string
                    ready:
                      description: ready is how many of them are Ready and schedulable.
                      format: int32
                      type: integer
                    targets:
                      description: targets is how many of the request's targets are
                        in the group.
                      format: int32
                      type: integer
                    versions:
                      description: versions are the most common versions in the group.
                      items:
                        maxLength: 40
                        type: string
                      maxItems: 4
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - done
                  - members
                  - name
                  - ready
                  - targets
                  type: object
                maxItems: 24
                type: array
                x-kubernetes-list-type: atomic
              healthCheckFailure:
                description: healthCheckFailure is set when a health check halts the
                  request, and stays until spec.retry is raised.
                properties:
                  at:
                    description: at is when the check halted the request.
                    format: date-time
                    type: string
                  message:
                    description: message says why the check failed.
                    maxLength: 200
                    type: string
                  name:
                    description: name is the name of the check.
                    maxLength: 63
                    type: string
                  retry:
                    description: retry is the value that spec.retry had then. A higher
                      value lets the request go on.
                    format: int32
                    type: integer
                required:
                - at
                - name
                type: object
              healthChecks:
                description: healthChecks has the state of each health check. The
                  request's message says why one does not pass.
                items:
                  description: HealthCheckStatus is the state of one health check.
                  properties:
                    failingSince:
                      description: failingSince is when the check began to fail. It
                        is cleared when the check passes.
                      format: date-time
                      type: string
                    name:
                      description: name is the name of the check.
                      maxLength: 63
                      type: string
                    state:
                      description: |-
                        state is Passing, Failing, Unknown (it cannot be evaluated) or Stabilizing (it
                        has not been evaluated yet, or has not passed for long enough).
                      enum:
                      - Passing
                      - Failing
                      - Unknown
                      - Stabilizing
                      type: string
                  required:
                  - name
                  - state
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              lateCheckpoints:
                description: |-
                  lateCheckpoints counts how often the current phase has saved its progress since its deadline.
                  For the controller's own use.
                format: int32
                type: integer
              message:
                description: message explains the reason, and names the objects involved.
                maxLength: 1024
                type: string
              nextWindow:
                description: nextWindow is when the next window opens.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  this status reflects.
                format: int64
                type: integer
              observedRetry:
                description: observedRetry is the value of spec.retry whose operations
                  have been created.
                format: int32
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
              phases:
                additionalProperties:
                  format: int32
                  type: integer
                description: phases counts the operations in each phase.
                maxProperties: 64
                type: object
              preparedAhead:
                description: preparedAhead is how many of the queued targets are prepared,
                  or being prepared, under prepareAhead.
                format: int32
                type: integer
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
              queued:
                description: queued is how many targets have not started.
                format: int32
                type: integer
              reason:
                description: reason says in one word why the work is waiting, or why
                  it ended. The runbook has a section for each reason.
                maxLength: 64
                type: string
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
              rollout:
                description: rollout is the state of the stages and the interval.
                properties:
                  accepted:
                    description: |-
                      accepted is how many of the updated targets have been through a stage's soak and
                      approval. The current stage is the first one with more nodes than this.
                    format: int32
                    type: integer
                  awaitingApproval:
                    description: awaitingApproval is the number of the stage that
                      waits for approval. The first stage is 1.
                    format: int32
                    type: integer
                  deleted:
                    description: deleted is how many of those operations have been
                      deleted since. They still count.
                    format: int32
                    type: integer
                  lastStartedAt:
                    description: lastStartedAt is when an operation last started.
                      It is set only with spec.interval.
                    format: date-time
                    type: string
                  soak:
                    description: soak is the current stage's soak, once it has started.
                    properties:
                      endsAt:
                        description: endsAt is when the soak will end, if the health
                          checks pass.
                        format: date-time
                        type: string
                      startedAt:
                        description: startedAt is when the soak started, or last started
                          again.
                        format: date-time
                        type: string
                      watchedAt:
                        description: |-
                          watchedAt is the last recorded time at which the controller was watching the
                          health checks. After a long gap, the soak starts again.
                        format: date-time
                        type: string
                    required:
                    - endsAt
                    - startedAt
                    - watchedAt
                    type: object
                  updated:
                    description: 'updated is how many targets count towards the stages:
                      their operation did its work, and succeeded.'
                    format: int32
                    type: integer
                type: object
              running:
                description: running is how many targets have a running operation.
                format: int32
                type: integer
              skipped:
                description: |-
                  skipped is how many targets were left out: the node does not exist, the target is
                  in spec.skipFailed, or its operation was cancelled or deleted without having failed.
                format: int32
                type: integer
              stage:
                description: |-
                  stage is the current stage and the number of stages, such as 2/3.
                  The targets that remain after spec.stages count as one more stage.
                maxLength: 8
                type: string
              startedAt:
                description: startedAt is when the work left the phase Pending.
                format: date-time
                type: string
              stuck:
                description: stuck is how many running operations have made no progress
                  for too long.
                format: int32
                type: integer
              stuckAt:
                description: stuckAt is when the Stuck condition becomes true, unless
                  there is progress before then.
                format: date-time
                type: string
              succeeded:
                description: succeeded is how many targets have succeeded.
                format: int32
                type: integer
              total:
                description: total is how many targets the request has.
                format: int32
                type: integer
              trouble:
                description: trouble lists up to 5 operations that have failed or
                  are stuck.
                items:
                  description: Trouble is an operation that has failed or is stuck.
                  properties:
                    message:
                      description: message is the start of the operation's message.
                      maxLength: 200
                      type: string
                    operation:
                      description: operation is the name of the operation.
                      maxLength: 253
                      type: string
                    phase:
                      description: phase is the operation's phase.
                      maxLength: 32
                      type: string
                    reason:
                      description: reason is the operation's reason.
                      maxLength: 64
                      type: string
                    target:
                      description: target is the operation's node, member or pool.
                      maxLength: 320
                      type: string
                  required:
                  - operation
                  - phase
                  - target
                  type: object
                maxItems: 5
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, because it becomes
            a label
          rule: size(self.metadata.name) <= 63
        - message: spec.after names the request itself
          rule: '!has(self.spec.after) || !(self.metadata.name in self.spec.after)'
    served: true
    storage: true
    subresources:
      status: {}
