package compat_test

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// A story is a scenario that takes an operation or request through the phases of its table. Stories
// are used only for recording: a fixture is resumed from its own contents alone.
type story struct {
	table, name string
	ends        api.Phase
	// begin creates the nodes and workloads, and then the operation or request.
	begin func(*storyEnv)
	// onlyPhases limits recording to these phases and the final one. If it is nil, every phase is recorded.
	onlyPhases []api.Phase
}

var rollbackOnly = []api.Phase{api.PhaseRollingBack}

// storyEnv is one story's part of the environment.
type storyEnv struct {
	*rig.Scope
	environment *environment
	db          sandboxdb.Model
	// onStep, if set, acts at each step of a story on AWS or Cluster API.
	onStep stepAction
	// endsWithRequest is set if the story records the operations of a request, and ends when that request does.
	endsWithRequest bool
}

// A setting creates a target, and returns the YAML fields of a spec for it.
type targetSetup func(*storyEnv) string

// stories returns the stories on the webhook provider. If two reach the same stage, the earlier one's fixture is kept.
func stories() []story {
	upgrade := "type: Upgrade, upgrade: {template: " + rig.UpgradeTemplate + ", version: v1.34.9, reboot: true}"
	return slices.Concat(
		nodeStories("Drain", "type: Drain", api.AfterService, api.BeforeDrain),
		nodeStories("Upgrade", upgrade, api.BeforeDrain, api.BeforeDrain, api.BeforeService),
		nodeStories("Decommission", "type: Decommission", api.BeforeTerminate, api.BeforeDrain, api.BeforeTerminate),
		nodeStories("Cycle", "type: Cycle", api.BeforeService, api.BeforeDrain, api.BeforeTerminate, api.BeforeService),
		nodeStories("Cycle without surge", "type: Cycle, cycle: {surge: false}", api.BeforeTerminate, api.BeforeDrain, api.BeforeTerminate, api.BeforeService),
		successFailureAndCancel("Join", "type: Join", emptyPool, emptyPool, api.BeforeService, api.BeforeService),
		memberStories("Member Drain", "type: Drain", mysqlMember("db-0")),
		memberStories("Member Join", "type: Join", scyllaMember("db-2")),
		memberStories("Member Upgrade", `type: Upgrade, upgrade: {image: "scylladb/scylla:2025.2.0"}`, scyllaMember("db-1")),
		memberStories("Member Decommission", "type: Decommission", scyllaMember("db-1")),
		memberStories("Member Cycle", "type: Cycle", mysqlMember("db-0")),
		memberStories("Layout migration", "type: Upgrade, upgrade: {layout: 300}", mysqlMember("db-0")),
		[]story{
			{"Drain", "paused and deleted", api.PhaseCancelled, operate("type: Drain", workload, approval(pauseHook, api.BeforeDrain), approval(deleteHook, api.AfterService)), []api.Phase{api.PhasePreDrainHooks, api.PhaseRollingBack}},
			{"Drain", "surges", api.PhaseSucceeded, operate("type: Drain", surgeWithRoom), []api.Phase{api.PhaseDraining}},
			{"Drain", "cannot surge", api.PhaseFailed, operate("type: Drain, timeouts: {Draining: 3s}", surge), rollbackOnly},
			{"Decommission", "with a hook job", api.PhaseSucceeded, operate("type: Decommission", plainNode, "{name: wipe, at: BeforeTerminate, job: {template: "+rig.PassingTemplate+"}}"), []api.Phase{api.PhasePreTerminateHooks}},
			{"Request", "succeeds", api.PhaseSucceeded, request("hooks: [" + approval("go", api.BeforeDrain) + "]"), nil},
			{"Request", "fails", api.PhaseFailed, request("timeouts: {PreDrainHooks: 1s}, hooks: [" + approval(ignoredHook, api.BeforeDrain) + "]"), nil},
			{"Request", "cancelled", api.PhaseCancelled, request("hooks: [" + approval(cancelRequestHook, api.BeforeDrain) + "]"), nil},
			{"Request", "of a policy", api.PhaseSucceeded, policy, nil},
			requeued("Drain", "type: Drain", requestForNode),
			requeued("Cycle", "type: Cycle", requestForNode),
			requeued("Member Upgrade", `type: Upgrade, upgrade: {image: "scylladb/scylla:2025.2.0"}`, requestForScylla),
			{"Upgrade", "prepared", api.PhaseSucceeded, preparedUpgrade, []api.Phase{api.PhasePreparing, api.PhasePreUpgradeHooks}},
			{"Drain", "behind a gate", api.PhaseSucceeded, operate("type: Drain", gatedNode, approval("go", api.BeforeDrain)), []api.Phase{api.PhasePending, api.PhasePreDrainHooks}},
			{"Request", "in stages", api.PhaseSucceeded, stagedRequest, []api.Phase{api.PhaseSoaking, api.PhaseAwaitingApproval}},
			{"Cycle", "prepared ahead", api.PhaseSucceeded, requestWithPrepareAhead, []api.Phase{api.PhaseProvisioning, api.PhaseAwaitingReady, api.PhaseRequeued}},
			underOperator("Member Upgrade", `type: Upgrade, upgrade: {image: "scylladb/scylla:2025.2.0"}`, "db-0", api.PhaseAwaitingMember, api.PhaseAwaitingOperator),
			underOperator("Member Join", "type: Join", "db-2", api.PhaseAwaitingMember),
			underOperator("Member Decommission", "type: Decommission, decommission: {deleteVolumes: true}", "db-1", api.PhaseLeaving),
		},
	)
}

// successFailureAndCancel returns three stories: one succeeds with a hook at each of the points,
// one fails at its last hook, and one is cancelled at cancelAt.
func successFailureAndCancel(table, spec string, fullTarget, plainTarget targetSetup, cancelAt api.HookPoint, points ...api.HookPoint) []story {
	var hooks []string
	for _, at := range append(points, api.BeforeStart, api.AfterService) {
		hooks = append(hooks, approval(strings.ToLower(string(at)), at))
	}
	last := api.PhaseSettling
	if table == "Cycle" { // It runs its AfterService hooks sooner, for the replacement.
		last = api.PhaseSettlingReplacement
	}
	late := fmt.Sprintf("timeouts: {%s: 1s}, %s", last, spec)
	return []story{
		{table, "succeeds", api.PhaseSucceeded, operate("paused: true, "+spec, fullTarget, hooks...), nil},
		{table, "fails", api.PhaseFailed, operate(late, plainTarget, approval(ignoredHook, api.AfterService)), rollbackOnly},
		{table, "cancelled", api.PhaseCancelled, operate(spec, plainTarget, approval(cancelHook, cancelAt)), rollbackOnly},
	}
}

func nodeStories(table, spec string, cancelAt api.HookPoint, points ...api.HookPoint) []story {
	return append(successFailureAndCancel(table, spec, nodeWithEveryBlocker, plainNode, cancelAt, points...),
		story{table, "under a primary", api.PhaseSucceeded, operate(spec, nodeOfPrimary), []api.Phase{api.PhaseHandingOver, api.PhaseAwaitingMember, api.PhaseSettling}})
}

func memberStories(table, spec string, member targetSetup) []story {
	return successFailureAndCancel(table, spec, member, member, api.BeforeStart)
}

func approval(name string, at api.HookPoint) string {
	return fmt.Sprintf("{name: %s, at: %s, approval: {}}", name, at)
}

// operate creates an operation, and adds an OnRollback hook with a Job. Validating reads that
// Job's template, and the recorder fails the read to keep the operation in Validating.
func operate(spec string, target targetSetup, hooks ...string) func(*storyEnv) {
	return func(s *storyEnv) {
		s.Make(&corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Namespace: rig.Namespace, Name: s.Name},
			Template:   sandbox.PodTemplate("undo", sandbox.ExitAfter(0, 0), func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = hookNode }),
		})
		s.CreateOperation("{%s, %s, hooks: [{name: undo, at: OnRollback, job: {template: %s}}, %s]}", spec, target(s), s.Name, strings.Join(hooks, ", "))
	}
}

// preparedUpgrade runs a template that has a prepare stage. Both of its Jobs succeed at once.
func preparedUpgrade(s *storyEnv) {
	s.Make(&corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: rig.Namespace, Name: s.Name, Annotations: map[string]string{api.PrepareAnnotation: "true"}},
		Template:   sandbox.PodTemplate("staged", sandbox.ExitAfter(0, 0)),
	})
	s.CreateOperation("{type: Upgrade, %s, upgrade: {template: %s}, hooks: [%s]}", plainNode(s), s.Name, approval("go", api.BeforeUpgrade))
}

func request(template string) func(*storyEnv) {
	return func(s *storyEnv) {
		s.Node("spare")
		s.Request("{nodes: [%s, %s], paused: true, steerPods: true, template: {type: Drain, %s}}", s.Node("a"), s.Node("b"), template)
	}
}

// requeued returns a story in which a request's window closes while its operation waits for a BeforeStart approval.
func requeued(table, template string, targets targetSetup) story {
	return story{table, "requeued", api.PhaseSucceeded, func(s *storyEnv) {
		s.endsWithRequest = true
		s.Request("{%s, template: {%s, hooks: [%s]}}", targets(s), template, approval(closeWindowHook, api.BeforeStart))
	}, []api.Phase{api.PhaseRequeued}}
}

// gatedNode creates a node whose gate is in a blackout, and limits concurrency afterwards.
func gatedNode(s *storyEnv) string {
	s.Gate(`concurrency: 1, blackouts: [{from: "2000-01-01T00:00:00Z", until: "2200-01-01T00:00:00Z"}]`)
	return plainNode(s)
}

// stagedRequest leaves out the node b, whose operation the recorder would refuse to create.
func stagedRequest(s *storyEnv) {
	spare := s.Node("spare")
	s.Request(`{nodes: [%s, %s], template: {type: Drain}, stages: [{nodes: 1, soak: 3s, approval: true}],
		healthChecks: [{name: spare, objects: {apiVersion: v1, kind: Node, name: %s, expression: "!has(object.spec.unschedulable)"}}]}`, s.Node("a"), s.Node("c"), spare)
}

func requestWithPrepareAhead(s *storyEnv) {
	s.endsWithRequest = true
	s.Node("spare")
	s.Request("{nodes: [%s, %s], prepareAhead: 1, template: {type: Cycle, hooks: [%s]}}", s.machine("a"), s.machine("c"), approval(aheadHook, api.BeforeDrain))
}

// underOperator returns a story in which a model of scylla-operator does the work.
func underOperator(table, spec, member string, onlyPhases ...api.Phase) story {
	return story{table, "by scylla-operator", api.PhaseSucceeded, func(s *storyEnv) {
		s.Node("a")
		options := s.databaseOptions()
		options.Edit = func(dbc *api.DatabaseCluster, _ *appsv1.StatefulSet) {
			dbc.Spec.MinMembers, dbc.Spec.Scylla.DelegateToOperator = 1, true
		}
		s.Must(s.installScylla(options).RunOperator(s.T.Context()))
		s.CreateOperation("{%s, %s}", spec, s.member(member))
	}, onlyPhases}
}

func requestForNode(s *storyEnv) string {
	s.Node("spare")
	return "nodes: [" + s.machine("a") + "]"
}

func requestForScylla(s *storyEnv) string {
	scyllaMember("db-0")(s)
	return "database: {namespace: " + s.Name + ", name: db}"
}

func policy(s *storyEnv) {
	s.Node("a")
	s.Policy("triggers: {kubeletBelow: v1.34.9}, request: {template: {type: Upgrade, upgrade: {template: %s, version: v1.34.9}}}", rig.UpgradeTemplate)
}

var serving = sandbox.PodLabels(map[string]string{"serving": "yes"})

func emptyPool(s *storyEnv) string { return "pool: " + s.Name }

func (s *storyEnv) machine(suffix string, options ...sandbox.NodeOption) string {
	node, err := s.environment.hosts.Register(s.T.Context(), s.environment.provider.seed(s.Name), s.Name+"-"+suffix, options...)
	s.Must(err)
	return node.Name
}

// adminLabelValue is the value of a load balancer exclusion label that an admin set. No operation may remove it.
const adminLabelValue = "admin"

func plainNode(s *storyEnv) string {
	node := s.machine("a", sandbox.NodeLabels(map[string]string{corev1.LabelNodeExcludeBalancers: adminLabelValue}))
	s.Run(s.Pod("app", node))
	return "node: " + node
}

// nodeWithEveryBlocker creates a node whose drain goes through every phase except HandingOver.
func nodeWithEveryBlocker(s *storyEnv) string {
	node := s.machine("a")
	s.Run(
		s.Pod("batch", node, sandbox.PodAnnotation(api.DoNotDisruptAnnotation, "true")),
		sandbox.Pod(s.Name, "unmanaged", node, serving),
		&storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: s.Name},
			Spec:       storagev1.VolumeAttachmentSpec{Attacher: "disks.example.com", NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &s.Name}},
		})
	return "node: " + node + ", timeouts: {Draining: 1s}, drain: {removeLabels: [serving], onTimeout: Force, loadBalancerDelay: 1h}"
}

// workload creates a Deployment with a disruption budget. The drain moves it, and waits until it is ready again.
func workload(s *storyEnv) string {
	node := s.Node("a")
	s.Run(s.Deployment("cart", 1, serving), sandbox.Budget(s.Name, "cart", 1))
	s.Node("b")
	return "node: " + node + ", drain: {removeLabels: [serving], awaitWorkloads: true}"
}

// surge creates a Deployment with one replica, a budget that allows no disruption, and no spare node.
func surge(s *storyEnv) string {
	node := s.Node("a")
	s.Run(s.Deployment("cart", 1), s.MinAvailable("cart", 1))
	return "node: " + node + ", drain: {rules: [{action: Surge}]}"
}

func surgeWithRoom(s *storyEnv) string {
	s.Node(reserveNode, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	return surge(s)
}

// nodeOfPrimary targets the node of a MySQL primary. It sets awaitWorkloads, without which a Cycle with surge skips Settling.
func nodeOfPrimary(s *storyEnv) string {
	s.machine("a")
	s.machine("b")
	s.installMySQL(sandboxdb.OnePerNode)
	s.machine("c")
	primary := &corev1.Pod{}
	s.Must(s.Client.Get(s.T.Context(), client.ObjectKey{Namespace: s.Name, Name: sandboxdb.Member(0)}, primary))
	return "node: " + primary.Spec.NodeName + ", drain: {awaitWorkloads: true}"
}

func mysqlMember(member string) targetSetup {
	return func(s *storyEnv) string {
		s.Node("a")
		s.installMySQL()
		return s.member(member)
	}
}

func scyllaMember(member string) targetSetup {
	return func(s *storyEnv) string {
		s.Node("a")
		s.installScylla(s.databaseOptions())
		return s.member(member)
	}
}

func (s *storyEnv) installScylla(options sandboxdb.Options) *sandboxdb.Scylla {
	db, err := sandboxdb.InstallScylla(s.T.Context(), s.Cluster, options)
	s.Must(err)
	s.Must(db.AwaitHealthy(s.T.Context()))
	s.db = db
	return db
}

func (s *storyEnv) member(name string) string {
	return fmt.Sprintf("member: {namespace: %s, name: %s}", s.Name, name)
}

func (s *storyEnv) installMySQL(pods ...sandbox.PodOption) {
	db, err := sandboxdb.InstallOrchestrated(s.T.Context(), s.Cluster, s.databaseOptions(pods...))
	s.Must(err)
	s.Must(db.AwaitHealthy(s.T.Context()))
	s.db = db
}

// databaseOptions sets a PVC retention policy, which a scale-down must override and then restore.
func (s *storyEnv) databaseOptions(pods ...sandbox.PodOption) sandboxdb.Options {
	return sandboxdb.Options{
		Namespace: s.Name, Controller: rig.User, Replicas: 2, Pods: append(pods, sandbox.OnNodes(s.Labels())),
		Edit: func(dbc *api.DatabaseCluster, set *appsv1.StatefulSet) {
			dbc.Spec.MinMembers = 1
			set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: "Delete", WhenDeleted: "Delete"}
		},
	}
}
