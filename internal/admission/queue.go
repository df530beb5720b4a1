package admission

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// How many poor candidates of each kind are passed over in search of a better
// one. Each costs a survey, and in a fleet of alike nodes there is none to find.
const (
	maxContending = 32
	maxLast       = 256
)

// queue is one request's turn.
type queue struct {
	*round
	*Request
	name string
	// group is the only one that may start, under OneGroupAtATime.
	group string
	// wait is the first thing that held back an operation whose turn it was.
	wait Wait
}

func (r *round) admitQueue(name string, waiting []*Operation) {
	q := &queue{round: r, Request: r.Requests[name], name: name}
	before := len(r.Start)
	if !q.gate().Holds() {
		q.admit(waiting)
	}
	if len(r.Start)-before < len(waiting) {
		r.Queues[name] = cmp.Or(q.gate(), q.wait, Waitf(v1alpha1.ReasonOneGroupAtATime, "group %q must finish first", q.group))
	}
}

// admit takes plain nodes first, then those that would contend for a budget, and then those that go last.
func (q *queue) admit(waiting []*Operation) {
	if q.OneGroupAtATime {
		q.group = q.currentGroup(waiting)
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(op *Operation) bool { return op.Group != q.group })
	}
	var contending, last []*Operation
	for _, op := range waiting {
		if q.gate().Holds() {
			return
		}
		if !q.allows(op) {
			continue
		}
		switch survey := q.survey(op); {
		case survey.Last && len(last) < maxLast:
			last = append(last, op)
		case !survey.Last && len(contending) < maxContending && q.contends(survey):
			contending = append(contending, op)
		case len(contending) == maxContending && q.contends(survey):
			q.startAllowed(append(contending, op))
			contending = nil
		default:
			q.start(op)
		}
	}
	q.startAllowed(contending)
	// One that is blocked would sit in its slot until it times out. It gets one
	// only when no other is left to want it, or when nothing else can move.
	if q.wait.Holds() && q.count() > 0 {
		return
	}
	q.startAllowed(last)
}

func (q *queue) startAllowed(ops []*Operation) {
	for _, op := range ops {
		if !q.gate().Holds() && q.allows(op) {
			q.start(op)
		}
	}
}

func (q *queue) count() (running int) {
	for _, n := range q.groups[q.name] {
		running += n
	}
	return running
}

// gate is what holds back the whole queue.
func (q *queue) gate() Wait {
	if q.Closed.Holds() {
		return q.Closed
	}
	if q.count() >= q.Concurrency {
		return Waitf(v1alpha1.ReasonConcurrency, "concurrency is %d", q.Concurrency)
	}
	return q.checkMaxActive()
}

func (q *queue) allows(op *Operation) bool {
	wait := q.checkOwn(op)
	if !wait.Holds() {
		wait = q.check(op)
	}
	q.wait = cmp.Or(q.wait, wait)
	return !wait.Holds()
}

func (q *queue) checkOwn(op *Operation) Wait {
	if limit := q.PerGroup[op.Group]; limit > 0 && q.groups[q.name][op.Group] >= limit {
		return Waitf(v1alpha1.ReasonConcurrencyPerGroup, "concurrencyPerGroup is %d in group %q", limit, op.Group)
	}
	if q.OneGroupAtATime && q.count() > q.groups[q.name][op.Group] {
		// The limit was switched on while several groups ran.
		return Waitf(v1alpha1.ReasonOneGroupAtATime, "other groups must finish what they run")
	}
	hold := q.Nodes[op.Node].Hold
	if hold == nil || op.Type == v1alpha1.Join || op.Type == v1alpha1.Decommission || (op.Retry && hold.Request == q.name) {
		return Wait{}
	}
	return Waitf(v1alpha1.ReasonTargetHeld, "node %s has a %s hold from operation %s", op.Node, hold.Cause, hold.Operation)
}

// currentGroup is one that runs, or else one that has been begun, or else the first by name.
func (q *queue) currentGroup(waiting []*Operation) string {
	if running := q.groups[q.name]; len(running) > 0 {
		return slices.Min(slices.Collect(maps.Keys(running)))
	}
	return slices.MinFunc(waiting, func(a, b *Operation) int {
		if q.Begun[a.Group] != q.Begun[b.Group] {
			if q.Begun[a.Group] {
				return -1
			}
			return 1
		}
		return cmp.Compare(a.Group, b.Group)
	}).Group
}

func (r *round) survey(op *Operation) Survey {
	if r.Survey == nil || op.Node == "" || op.Type == v1alpha1.Join {
		return Survey{}
	}
	return r.Survey(op)
}

// contends reports whether the node's pods would queue behind those of a running operation.
func (r *round) contends(survey Survey) bool {
	if len(survey.Demand) == 0 {
		return false
	}
	for ; r.surveyed < len(r.running); r.surveyed++ {
		for budget, pods := range r.survey(r.running[r.surveyed]).Demand {
			r.demand[budget] += pods
		}
	}
	for budget, pods := range survey.Demand {
		if r.demand[budget] > 0 && r.demand[budget]+pods > r.Allowances[budget] {
			return true
		}
	}
	return false
}
