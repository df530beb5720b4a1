package phases

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/phases/internal/member"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// SwitchoverTable returns the table that moves a database's primary. A rollback does not move the primary back after a switchover has finished.
//
// Its phase is status.switchover.step, which is saved before each step. Its rows are Patient because
// the row that runs the switchover supplies the deadline. An error repeats the step, unless it is an [fsm.Refusal].
func SwitchoverTable() *member.SwitchoverTable {
	type row = fsm.Row[v1alpha1.SwitchoverStep, *member.Switchover]
	type edges = map[fsm.Event]v1alpha1.SwitchoverStep
	table, err := fsm.NewTable("Switchover", row{
		Phase: v1alpha1.Fencing, Run: member.Fence, Patient: true,
		On: edges{fsm.Done: v1alpha1.Promoting, fsm.Failed: member.SwitchoverAbandoned},
		Doc: "Checks that nothing would defeat the switchover. Any error abandons it. " +
			"With the built-in drivers, the primary still takes writes. Under MOCO, it asks MOCO to switch over.",
	}, row{
		Phase: v1alpha1.Promoting, Run: member.Promote, Patient: true,
		On: edges{fsm.Done: v1alpha1.Repointing, fsm.Failed: member.SwitchoverAbandoned, member.StartOver: v1alpha1.Fencing},
		Doc: "Stops the primary's writes, waits until the candidate has all of them, lets it take writes, and moves the role label. " +
			"It fails only if the candidate is known to have taken no writes. By SQL, it starts over if it was interrupted before the promotion. " +
			"Under MOCO, it waits for the new primary, and fails if the old one still takes writes after 3 minutes.",
	}, row{
		Phase: v1alpha1.Repointing, Run: member.Repoint, Patient: true,
		On:  edges{fsm.Done: v1alpha1.Verifying, fsm.Failed: member.SwitchoverUnverified},
		Doc: "Makes the other members replicate from the new primary. While it cannot, it checks the servers as `Verifying` does.",
	}, row{
		Phase: v1alpha1.Verifying, Run: member.Verify, Patient: true,
		On: edges{fsm.Done: member.SwitchoverFinished, fsm.Failed: member.SwitchoverUnverified},
		Doc: "Checks that only the new primary takes writes, that it has every transaction of the old one, and that the Services lead to it. " +
			"A read-only primary and the Services get 2 minutes.",
	},
		row{Phase: member.SwitchoverFinished, Final: true, Doc: "The move is listed in `status.handOvers`, and the operation goes on."},
		row{Phase: member.SwitchoverAbandoned, Final: true, Doc: "The operation fails, and its rollback lets the old primary take writes again."},
		row{Phase: member.SwitchoverUnverified, Final: true, Doc: "The operation fails. The old primary gets a hold, because it may have the only copy of some writes."},
	)
	utilruntime.Must(err) // The rows are constant, so any test finds a mistake in them.
	return table
}

// switchover is the subtask of every row whose guards or handler may begin a switchover.
func (h *handlers) switchover() *fsm.Subtask[*Operation] {
	table := SwitchoverTable()
	return &fsm.Subtask[*Operation]{
		Name: table.Name(), Run: h.member.ContinueSwitchover(table),
		Active: func(op *Operation) bool { return op.Switchover != nil },
		Undo: operation.NewUndo("EndSwitchover",
			"Abandons a switchover that is known to have promoted no member, and finishes any other. If it cannot finish, it puts a hold on the old primary. It comes before every other step.",
			h.member.EndSwitchover(table)),
	}
}
