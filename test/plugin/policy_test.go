package plugin_test

import (
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/sandbox"
)

func TestAPolicyIsShownExplainedAndSuspended(t *testing.T) {
	u := parallel(t)
	node := u.Node("a", sandbox.NodeLabels(map[string]string{"stale": "yes"}))
	u.Node("b")
	policy := u.Policy("dryRun: true, triggers: {marks: [{label: stale}]}, request: {template: {type: Cycle}}")
	sandbox.Eventually(t, u.PolicySays(policy, v1alpha1.ReasonDryRun, 1))
	reference := "nopol/" + policy.Name

	u.ok("status", "-l", "scope="+u.Name).said(policy.Name + ` +Cycle +1/2 +marks=1 +DryRun`)
	u.ok("status", "-l", "scope=none").neverSaid(policy.Name)
	u.ok("explain", reference).said("1 of 2 nodes have drifted", node+": it has the label stale", "kubectl patch nopol "+policy.Name)

	u.refused([]string{"pause", reference, reference + "x"}, "there is no policy")
	u.refused([]string{"pause", reference, node}, "names no policy")
	u.ok("pause", reference, "--dry-run=server")
	u.Must(u.PolicySays(policy, v1alpha1.ReasonDryRun, 1)())
	u.ok("pause", reference).said("suspended")
	sandbox.Eventually(t, u.PolicySays(policy, v1alpha1.ReasonSuspended, 1))
	u.ok("resume", reference, "-o", "name").said("nodeoperationpolicy.nodeops.dev/" + policy.Name)
	sandbox.Eventually(t, u.PolicySays(policy, v1alpha1.ReasonDryRun, 1))
}
