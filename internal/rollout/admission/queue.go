package admission

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// queue is the working state for one request's waiting operations.
type queue struct {
	*round
	*Request
	name    string
	waiting []*Operation
	// decided have started, or been refused. Starting more lifts no limit, so neither is checked again.
	decided map[*Operation]bool
	// deferred were refused by a limit that is lifted as other operations end.
	deferred []*Operation
	// wait is the first refusal.
	wait Wait
	// keptSlot caches the refusal of keepSlot, since a queue asks thousands of times.
	keptSlot Wait
}

// newQueue puts the prepared operations first. Under oneGroupAtATime, it leaves out those of other groups.
func (r *round) newQueue(name string, waiting []*Operation) *queue {
	q := &queue{round: r, Request: r.Requests[name], name: name, waiting: waiting, decided: map[*Operation]bool{}}
	if isPrepared := func(op *Operation) bool { return op.Prepared }; slices.ContainsFunc(waiting, isPrepared) {
		prepared, others := lo.FilterReject(waiting, func(op *Operation, _ int) bool { return isPrepared(op) })
		q.waiting = slices.Concat(prepared, others)
	}
	if q.OneGroupAtATime {
		q.waiting = slices.DeleteFunc(slices.Clone(q.waiting), func(op *Operation) bool { return op.Group != q.Group })
	}
	return q
}

func (r *round) admitQueue(name string, waiting []*Operation) {
	q := r.newQueue(name, waiting)
	left := len(waiting)
	for !q.blocker().Blocks() {
		op, rank := q.next()
		if op != nil && rank == rankLast && q.expectsBetter() {
			op = q.onlyNodeLeftInItsGroups()
		}
		if op != nil && !op.Prepared && (rank == rankLast || goesLast(op)) && len(q.preparing[name]) > 0 {
			// The nodes that are being prepared come before it.
			op, q.wait = nil, cmp.Or(q.wait, q.awaitPreparing())
		}
		if op == nil {
			break
		}
		q.start(op)
		q.decided[op] = true
		left--
	}
	if i := slices.IndexFunc(q.deferred, q.waitsForLock); i >= 0 && !q.blocker().Blocks() {
		q.reserve(q.deferred[i])
	}
	if left > 0 {
		wait := cmp.Or(q.blocker(), q.wait, Waitf(v1alpha1.ReasonOneGroupAtATime, "oneGroupAtATime is set, and group %q must finish first", q.Group))
		r.Queues[name] = Queue{Wait: wait, Idle: q.runningCount()+len(q.preparing[name]) == 0}
	}
}

// next returns the operation to start next. Nodes with a database's primary go last: a primary that is handed to a node
// still in the queue must move again, and each move pauses writes. A gate's pods.last has the same effect.
func (q *queue) next() (*Operation, rank) {
	if op, rank := q.best(func(op *Operation) bool { return !op.Primary && !lastInAGroup(op) }); op != nil {
		return op, rank
	}
	awaited := q.awaitedLocks()
	mayMovePrimary := func(op *Operation) bool {
		return !op.Primary || !slices.ContainsFunc(op.Locks, func(lock string) bool { return awaited[lock] })
	}
	if op, rank := q.best(func(op *Operation) bool { return op.Primary && !lastInAGroup(op) && mayMovePrimary(op) }); op != nil {
		return op, rank
	}
	return q.nextOfTheLast(func(op *Operation) bool { return lastInAGroup(op) && mayMovePrimary(op) })
}

// awaitedLocks returns the locks that the deferred nodes without a primary need. It returns none while the request runs
// nothing, since those nodes may be waiting for the primary's node.
func (q *queue) awaitedLocks() map[string]bool {
	if q.runningCount() == 0 {
		return nil
	}
	awaited := map[string]bool{}
	for _, op := range q.deferred {
		for _, lock := range op.Locks {
			awaited[lock] = awaited[lock] || !op.Primary
		}
	}
	return awaited
}

// best returns the eligible operation with the best rank that may start, or nil.
func (q *queue) best(eligible func(*Operation) bool) (best *Operation, bestRank rank) {
	var seen [len(lookahead)]int
	for _, op := range q.waiting {
		if q.decided[op] || !eligible(op) || q.refuses(op) {
			continue
		}
		rank := q.rank(op)
		if best == nil || rank < bestRank {
			best, bestRank = op, rank
		}
		if seen[rank]++; seen[rank] == lookahead[rank] {
			break
		}
	}
	return best, bestRank
}

// expectsBetter reports whether to leave a slot free for a deferred node that can be drained. A blocked node would keep
// the slot until it timed out, and then halt the request with easy nodes still to do.
func (q *queue) expectsBetter() bool {
	return q.runningCount() > 0 && slices.ContainsFunc(q.deferred[:min(len(q.deferred), lookahead[rankLast])], func(op *Operation) bool {
		return !q.estimate(op).Last
	})
}

func (q *queue) runningCount() int { return q.runningIn(q.name) }

// blocker returns what keeps the whole queue from starting anything.
func (q *queue) blocker() Wait {
	switch running := q.runningCount(); {
	case q.Blocker.Blocks():
		return q.Blocker
	case running >= q.Concurrency:
		return Waitf(v1alpha1.ReasonConcurrency, "as many operations are running as concurrency allows (%d)", q.Concurrency)
	case q.OneGroupAtATime && running > q.groups[q.name][q.Group]:
		// The limit was switched on while several groups ran, or a retry has reopened an earlier one.
		return Waitf(v1alpha1.ReasonOneGroupAtATime, "oneGroupAtATime is set, and group %q waits for operations that are running in other groups", q.Group)
	}
	return q.checkMaxActive()
}

func (q *queue) refuses(op *Operation) bool {
	wait := q.checkRequestRules(op)
	if !wait.Blocks() {
		wait = q.check(op)
	}
	if !wait.Blocks() {
		wait = q.keepSlot(op)
	}
	if !wait.Blocks() {
		return false
	}
	q.decided[op], q.wait = true, cmp.Or(q.wait, wait)
	if wait.Reason != v1alpha1.ReasonTargetHeld {
		q.deferred = append(q.deferred, op)
	}
	return true
}

func (q *queue) checkRequestRules(op *Operation) Wait {
	if hold := q.Nodes[op.Node].Hold; hold != nil {
		ownRetry := op.Retry && hold.Request == q.name
		if !ownRetry && op.Type != v1alpha1.Join && op.Type != v1alpha1.Decommission {
			return heldWait("node "+op.Node, hold.Cause, hold.Operation)
		}
	}
	if limit := q.PerGroup[op.Group]; limit > 0 && q.groups[q.name][op.Group] >= limit {
		return Waitf(v1alpha1.ReasonConcurrencyPerGroup, "as many operations are running in group %q as concurrencyPerGroup allows (%d)", op.Group, limit)
	}
	return Wait{}
}

// rank orders the operations of one request that may start. Lower goes first.
type rank int

const (
	rankNormal rank = iota
	// rankContending would compete with a running operation for a disruption budget.
	rankContending
	// rankLast is a node whose drain is blocked, or that runs the controller.
	rankLast
)

// lookahead is how many operations of each rank are examined before the search for a better one stops. Each costs a list
// of pods, and if the nodes are alike there is no better one.
var lookahead = [...]int{rankNormal: 1, rankContending: 32, rankLast: 256}

func (r *round) rank(op *Operation) rank {
	switch estimate := r.estimate(op); {
	case estimate.Last:
		return rankLast
	case !op.Prepared && r.contends(estimate):
		// Sharing a budget costs a prepared node less time than preparing another.
		return rankContending
	}
	return rankNormal
}

func (r *round) estimate(op *Operation) DrainEstimate {
	if r.Estimate == nil || op.Node == "" || op.Type == v1alpha1.Join {
		return DrainEstimate{}
	}
	return r.Estimate(op)
}

func (r *round) contends(estimate DrainEstimate) bool {
	if len(estimate.Demand) == 0 {
		return false
	}
	for ; r.estimated < len(r.running); r.estimated++ {
		for budget, pods := range r.estimate(r.running[r.estimated]).Demand {
			r.demand[budget] += pods
		}
	}
	for budget, pods := range estimate.Demand {
		if r.demand[budget] > 0 && r.demand[budget]+pods > r.Allowances[budget] {
			return true
		}
	}
	return false
}
