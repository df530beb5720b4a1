package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/fleet"
	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
)

func (a *app) retryCommand() *cobra.Command {
	var l launch
	cmd := &cobra.Command{
		Use: "retry (REQUEST | OPERATION | NODE | nopol/POLICY)", Short: "Run what has failed again",
		Long: `Run a request's failed targets again. An operation that has ended is history, so
for one that failed or was cancelled this creates another with the same spec. A
policy that has stopped as NotCured rolls its drifted nodes again.`,
		Example: `  # Go on with a halted request, once its failures are mended
  kubectl nodeops retry upgrade-nodes-x7k2p`,
		Args: subjects(1, 1), ValidArgsFunction: a.completeSubjects,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if namesPolicy(arguments[0]) {
				return a.retryPolicy(cmd.Context(), &l, arguments[0])
			}
			subject, err := a.find(cmd.Context(), arguments[0])
			if err != nil {
				return err
			}
			if subject.Request != nil {
				return a.retryRequest(cmd.Context(), &l, subject)
			}
			return a.retryOperation(cmd.Context(), &l, subject)
		},
	}
	l.register(cmd, true)
	return cmd
}

func (a *app) retryRequest(ctx context.Context, l *launch, subject cluster.Subject) error {
	request := subject.Request
	if request.Spec.Cancel {
		return fmt.Errorf("%s was cancelled, which cannot be taken back; start another", subject)
	}
	children, err := a.startedChildren(ctx, request)
	if err != nil {
		return err
	}
	var failed []string
	for _, child := range fleet.Latest(children) {
		if fleet.Failing(child) {
			failed = append(failed, child.Spec.TargetName())
		}
	}
	if len(failed) == 0 {
		return fmt.Errorf("%s has no failed operation; see %s", subject, a.cluster.Nodeops("explain", request.Name))
	}
	if harm := harm(subject, failed); harm != "" && !l.yes && !l.dryRun.any() {
		if err := a.confirm(ctx, harm); err != nil {
			return err
		}
	}
	return a.change(ctx, l, subject, "told to retry", fields{"retry": request.Spec.Retry + 1}, nil)
}

func (a *app) retryOperation(ctx context.Context, l *launch, subject cluster.Subject) error {
	earlier := subject.Operation
	switch phase := earlier.Status.Phase; {
	case earlier.Request() != nil:
		return fmt.Errorf("%s belongs to a request, whose limits must hold; use %s", subject, a.cluster.Nodeops("retry", earlier.Request().Name))
	case phase != v1alpha1.PhaseFailed && phase != v1alpha1.PhaseCancelled:
		return fmt.Errorf("%s is %s, and only what is Failed or Cancelled can be retried", subject, phase)
	}
	op := &v1alpha1.NodeOperation{Spec: earlier.Spec}
	op.Name = newName(op.Spec.Type, string(op.Spec.Node))
	op.Spec.Cancel, op.Spec.Paused, op.Spec.Queued = false, false, false
	if target := earlier.Status.Target; target != nil && op.Spec.Node != "" {
		op.Spec.TargetUID = target.UID
	}
	again := cluster.Subject{Operation: op}
	if l.dryRun.client() {
		return a.report(&l.output, again, "created"+l.dryRun.suffix())
	}
	return a.rejoinOrCreate(ctx, l, again, []string{op.Spec.TargetName()})
}
