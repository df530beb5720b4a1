package plugin

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// maxNameBytes leaves room, in the 1.5 MiB that etcd takes, for a request's template and status.
const maxNameBytes = 1 << 20

// checkLimits refuses what the server would, before anything is sent or planned.
func checkLimits(spec *v1alpha1.NodeOperationRequestSpec) error {
	drain, nameBytes := cmp.Or(spec.Template.Drain, &v1alpha1.DrainSpec{}), 0
	for _, name := range spec.Nodes {
		nameBytes += len(name)
	}
	return cmp.Or(
		checkTargetCount(max(len(spec.Nodes), int(spec.Count))),
		within(nameBytes, maxNameBytes, "bytes of node names", "; choose the nodes with -l"),
		within(len(drain.Rules), v1alpha1.MaxRules, "drain rules", ""),
		within(len(drain.RemoveLabels), v1alpha1.MaxRemoveLabels, "labels to remove", ""),
		within(len(spec.Template.Hooks), v1alpha1.MaxHooks, "hooks", ""),
		within(len(spec.Windows), v1alpha1.MaxWindows, "windows", ""),
		within(len(spec.After), v1alpha1.MaxPredecessors, "requests in --after", ""),
		within(utf8.RuneCountInString(spec.Template.Reason), v1alpha1.MaxReasonLength, "characters of reason", ""),
	)
}

func checkTargetCount(targets int) error {
	return within(targets, v1alpha1.MaxTargets, "targets", "; split the request, and chain the parts with --after")
}

func within(n, limit int, what, advice string) error {
	if n <= limit {
		return nil
	}
	return fmt.Errorf("that is %d %s, and the limit is %d%s", n, what, limit, advice)
}
