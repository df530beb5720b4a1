package plugin_test

import (
	"testing"

	"github.com/nodeops-dev/nodeops/internal/marks"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func TestDrainAndReturn(t *testing.T) {
	u := parallel(t)
	node := u.Node("a")
	u.Run(u.Pod("web", node))

	u.ok("drain", "node/"+node, "--ignore-daemonsets", "--delete-emptydir-data", "--chunk-size=100").
		said(`^nodeoperation/drain-`+node+`-\w+ created$`, node+` Succeeded`, `kubectl nodeops return `+node+`$`).neverSaid("\x1b")
	u.Must(rig.Held(u.GetNode(node), marks.Drained))
	if pods := u.PodsOn(node); len(pods) > 0 {
		t.Errorf("%d pods remain", len(pods))
	}

	u.ok("return", node)
	u.Must(rig.Pristine(u.GetNode(node)))
}
