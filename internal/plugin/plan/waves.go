package plan

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/gates"
)

// simulation runs the controller's admission decision repeatedly, assuming that each wave of operations succeeds.
type simulation struct {
	*planner
	admission.Snapshot
	steps    map[types.UID]*Step
	children []*v1alpha1.NodeOperation
	// updated counts the targets that count towards the stages.
	updated int
}

// assignWaves assigns each step its wave, and sorts the steps by wave.
func (p *planner) assignWaves() {
	sim := p.newSimulation()
	for wave := 1; len(sim.Waiting) > 0; wave++ {
		started := sim.limitToStage(sim.decide(sim.eligible()).Start)
		if len(started) == 0 {
			break
		}
		for _, op := range started {
			sim.finish(sim.steps[op.UID], wave)
		}
		sim.Waiting = slices.DeleteFunc(sim.Waiting, func(op *admission.Operation) bool { return slices.Contains(started, op) })
	}
	for _, op := range sim.Waiting {
		decision := sim.decide([]*admission.Operation{op})
		wait, queue := decision.Waits[op.UID], decision.Queues[op.Request]
		sim.steps[op.UID].addFindingf(Blocks, cmp.Or(wait.Reason, queue.Reason, v1alpha1.ReasonQueued), "%s", cmp.Or(wait.Message, queue.Message, "it would stay queued"))
	}
	// Wave 0 (never starts) wraps around to the largest uint, so it sorts last.
	slices.SortStableFunc(p.plan.Steps, func(a, b *Step) int { return cmp.Compare(uint(a.Wave-1), uint(b.Wave-1)) })
}

func (p *planner) newSimulation() *simulation {
	sim := &simulation{planner: p, steps: map[types.UID]*Step{}}
	sim.Nodes, sim.Allowances = map[string]admission.Node{}, fleet.Allowances(p.Budgets)
	for name, node := range p.nodes {
		sim.Nodes[name] = admission.NodeOf(node)
	}
	holders, gateSet := sim.assumeRunningSucceed(), gates.FromStatus(p.Gates, p.Pods)
	surveys := map[types.UID]admission.DrainEstimate{}
	sim.Estimate = func(op *admission.Operation) admission.DrainEstimate { return surveys[op.UID] }

	// The admitter orders operations of the same age by name.
	slices.SortFunc(p.plan.Steps, func(a, b *Step) int { return cmp.Compare(a.operation.Name, b.operation.Name) })
	for _, step := range p.plan.Steps {
		op := step.operation
		waiting := &admission.Operation{Name: op.Name, UID: types.UID(op.Name), Type: op.Spec.Type, Node: string(op.Spec.Node), Group: step.Group}
		waiting.Locks = sim.NodeLocks(waiting.Node)
		if p.request != nil {
			waiting.Request = p.request.Name
		}
		sim.bindDatabases(waiting, op)
		waiting.Gates = p.applyGates(gateSet, step)
		if i := slices.IndexFunc(waiting.Locks, func(lock string) bool { return holders[lock] != "" }); i >= 0 {
			step.addFindingf(Waits, v1alpha1.ReasonLocked, "operation %s holds the lock %s", holders[waiting.Locks[i]], waiting.Locks[i])
		}
		sim.Waiting, sim.children = append(sim.Waiting, waiting), append(sim.children, op)
		sim.steps[waiting.UID], surveys[waiting.UID] = step, fleet.EstimateDrain(step.leaving, p.budgets)
	}
	return sim
}

// assumeRunningSucceed applies the result of every running operation as if it had succeeded, and returns the holder of each lock.
func (sim *simulation) assumeRunningSucceed() (holders map[string]string) {
	holders = map[string]string{}
	for i := range sim.Operations {
		if op := &sim.Operations[i]; fleet.HasSlot(op) {
			for _, lock := range op.Status.Locks {
				holders[lock] = op.Name
			}
			sim.applyResult(op)
		}
	}
	return holders
}

func (sim *simulation) decide(waiting []*admission.Operation) admission.Decision {
	// Only the current group changes from wave to wave, and resolving the limits is costly.
	if request := sim.request; request != nil && (sim.Requests == nil || request.Spec.OneGroupAtATime) {
		sim.Requests = map[string]*admission.Request{request.Name: fleet.Limits(request, sim.children, lo.ToSlicePtr(sim.ClusterState.Nodes))}
	}
	snapshot := sim.Snapshot
	snapshot.Waiting = waiting
	return admission.Decide(snapshot)
}

func (sim *simulation) finish(step *Step, wave int) {
	step.Wave = wave
	step.operation.Status.Phase, step.operation.Status.StartedAt = v1alpha1.PhaseSucceeded, &metav1.Time{Time: sim.now}
	sim.applyResult(step.operation)
}

// applyResult sets a node to the state that it would have after the operation succeeded.
func (sim *simulation) applyResult(op *v1alpha1.NodeOperation) {
	name := string(op.Spec.Node)
	node, exists := sim.Nodes[name]
	switch {
	case !exists:
		return
	case op.Spec.Type == v1alpha1.Decommission:
		delete(sim.Nodes, name)
		return
	case op.Spec.Type == v1alpha1.Drain:
		node.Cordoned, node.Hold = true, &marks.Hold{Cause: marks.Drained, Owner: marks.Owner{Operation: op.Name + " (when that has finished)"}}
	default:
		cordonedByNodeops := node.Hold != nil || len(marks.Ownerships(sim.nodes[name])) > 0
		node.Ready, node.Hold, node.Cordoned = true, nil, node.Cordoned && !cordonedByNodeops && op.Spec.Type != v1alpha1.Cycle
	}
	sim.Nodes[name] = node
}
