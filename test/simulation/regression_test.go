package simulation_test

import (
	"testing"

	"github.com/nodeops-dev/nodeops/test/internal/simulation"
)

// regressionSeeds are the seeds that have found a bug, and what each found. A later change to the controllers
// can make a seed miss its bug, so these do not replace the batch.
var regressionSeeds = map[uint64]string{
	6:    "a queued operation slept through its node's end during a freeze",
	13:   "a leader that woke past its lease fenced a database server",
	124:  "an operation that was created after its request's end stayed queued",
	418:  "a rollback and MaintenancePlanned undid each other's writes without end",
	480:  "a policy's request was created late, and ran beside its successor",
	576:  "a cordon landed after the rollback, and stayed",
	608:  "a deleted request ended while an operation was being dequeued",
	614:  "a steering taint landed after its request's end, and stayed",
	854:  "a surge's patch landed after the rollback, and orphaned a pod",
	922:  "a drain evicted a member that HandingOver had not seen",
	1533: "a patch landed after the rollback, and left a pod without its labels",
	1821: "a request whose window had just opened gave no reason for its wait",
	1954: "a pod ran on under a namesake of its node, without its labels",
	2050: "a late create ran a failed and deleted operation again, and its request succeeded",
	2304: "the admitter took an operation's namesake for the old one, and never started it",
	4023: "a new leader honoured a grant that a pause had forfeited",
	4892: "a late create of a failed and deleted operation made its target count as skipped",
	5024: "a restored operation had a child's name, and the request retried its create with no back-off",
	6151: "a failed dequeue was applied late, and a new leader started the operation in a halted request",
	6922: "the rollback of a surge left its own note on a pod",
	9942: "a finished request tried only once to cancel an operation that was created late",
}

func TestSeedsThatOnceFoundABug(t *testing.T) {
	for seed, bug := range regressionSeeds {
		if broken := simulation.Run(t, seed, nil).Broken; broken != nil {
			t.Errorf("make simulate SEED=%d: %v\nIt once found that %s.", seed, broken, bug)
		}
	}
}
