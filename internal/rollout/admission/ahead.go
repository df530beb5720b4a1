package admission

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// prepareAhead lets as many of a request's waiting operations run up to their first disruption as its prepareAhead allows.
// They disrupt nothing, so only what stops the whole request, or makes the work pointless, keeps them from beginning.
func (r *round) prepareAhead(name string, waiting []*Operation) {
	request := r.Requests[name]
	// An interval only spaces out disruptions.
	if blocker := request.Blocker; blocker.Blocks() && blocker.Reason != v1alpha1.ReasonInterval {
		r.tellPreparedOfHalt(waiting, blocker)
		return
	}
	if request.PrepareAhead == 0 {
		return
	}
	q := r.newQueue(name, waiting)
	ahead := &aheadRoom{queue: q, byGroup: q.aheadByGroup()}
	ahead.left = min(q.PrepareAhead, q.StageRoom-q.runningCount()) - lo.Sum(lo.Values(ahead.byGroup))
	for _, op := range ahead.prepareOrdinary() {
		if ahead.hasRoom() && ahead.hasRoomInGroup(op) {
			ahead.prepare(op)
		}
	}
}

// tellPreparedOfHalt gives a halt as the answer of each prepared operation, which then gives its machine back.
func (r *round) tellPreparedOfHalt(waiting []*Operation, blocker Wait) {
	for _, op := range waiting {
		if op.Prepared && Halts(blocker) {
			r.Waits[op.UID] = blocker
		}
	}
}

// aheadRoom counts how many more of a queue's operations may be prepared in this round.
type aheadRoom struct {
	*queue
	left    int
	byGroup map[string]int
}

func (a *aheadRoom) hasRoom() bool { return a.left > 0 && !a.checkMaxActive().Blocks() }

func (a *aheadRoom) hasRoomInGroup(op *Operation) bool {
	return a.PerGroup[op.Group] == 0 || a.byGroup[op.Group] < a.PerGroup[op.Group]
}

func (a *aheadRoom) prepare(op *Operation) {
	grant := *op
	grant.Ahead, grant.Locks, grant.Gates = true, []string{NodeLock(op.Node)}, nil
	a.start(&grant)
	a.byGroup[op.Group]++
	a.left--
}

// prepareOrdinary prepares operations in order, except those that the request takes last. It returns those if no
// other is left to go before them. If they were prepared sooner, they would also start sooner.
func (a *aheadRoom) prepareOrdinary() (last []*Operation) {
	started := lo.Keyify(a.Start)
	othersFirst := len(a.preparing[a.name]) > 0
	for _, op := range a.waiting {
		if !a.hasRoom() || len(last) == lookahead[rankLast] {
			break
		}
		if _, isStarted := started[op]; isStarted || op.Yields > 0 {
			continue
		}
		switch {
		case !a.mayPrepare(op) || !a.hasRoomInGroup(op):
			othersFirst = othersFirst || !goesLast(op)
		case goesLast(op) || a.round.estimate(op).Last:
			last = append(last, op)
		default:
			a.prepare(op)
			othersFirst = true
		}
	}
	if othersFirst {
		return nil
	}
	return last
}

// Halts reports whether a request's blocker is a halt, which lasts until a person acts.
func Halts(blocker Wait) bool {
	return blocker.Reason == v1alpha1.ReasonMaxFailures || blocker.Reason == v1alpha1.ReasonHealthCheckFailed
}

// aheadByGroup counts the request's operations that have begun but have no slot, after this round's starts.
func (q *queue) aheadByGroup() map[string]int {
	ahead := lo.Assign(q.Requeued)
	for _, op := range q.preparing[q.name] {
		ahead[op.Group]++
	}
	for _, op := range q.Start {
		if op.Request == q.name && op.Yields > 0 {
			ahead[op.Group]--
		}
	}
	return ahead
}

// mayPrepare reports whether the operation may begin with no slot. A control-plane node may not, since its replacement joins etcd.
// Nor may a held node: the retry of its Upgrade can go straight to uncordoning it, and would never ask for a slot.
func (q *queue) mayPrepare(op *Operation) bool {
	node, exists := q.Nodes[op.Node]
	lock := NodeLock(op.Node)
	return exists && !node.ControlPlane && op.Type != v1alpha1.Join && q.owners[lock] == "" && q.reserved[lock] == "" &&
		!op.Obstacle.Blocks() && !closedGate(op).Blocks() && node.Hold == nil
}

// goesLast reports whether a request takes the operation's node last, because of a database's primary or a gate.
func goesLast(op *Operation) bool { return op.Primary || lastInAGroup(op) }

// keepSlot refuses an operation that has yet to begin, if it would take the slot of one that is being prepared. That one is further along.
func (q *queue) keepSlot(op *Operation) Wait {
	preparing := q.preparing[q.name]
	if op.Yields > 0 || len(preparing) == 0 {
		return Wait{}
	}
	slots := q.Concurrency
	if q.MaxUnavailable > 0 {
		slots = min(slots, q.MaxUnavailable)
	}
	inGroup := lo.CountBy(preparing, func(other *Operation) bool { return other.Group == op.Group })
	groupFull := inGroup > 0 && q.PerGroup[op.Group] > 0 && q.groups[q.name][op.Group]+inGroup >= q.PerGroup[op.Group]
	if groupFull || q.runningCount()+len(preparing) >= slots {
		return q.awaitPreparing()
	}
	return Wait{}
}

func (q *queue) awaitPreparing() Wait {
	if !q.keptSlot.Blocks() {
		names := lo.Map(q.preparing[q.name], func(op *Operation, _ int) string { return op.Node })
		slices.Sort(names)
		q.keptSlot = Waitf(v1alpha1.ReasonPreparedAhead, "the next slot is kept for a node that is being prepared: %s", text.JoinFirst(names, 3))
	}
	return q.keptSlot
}
