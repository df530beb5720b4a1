package plugin_test

import (
	"context"
	"slices"
	"testing"

	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/internal/sandboxdb"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func TestDatabaseMembers(t *testing.T) {
	u := parallel(t)
	for _, suffix := range []string{"a", "b", "c", "d"} {
		u.Node(suffix)
	}
	db, err := sandboxdb.InstallOrchestrated(t.Context(), u.Cluster, sandboxdb.Options{
		Namespace: u.Name, Controller: rig.User, Pods: []sandbox.PodOption{sandbox.OnNodes(u.Labels()), sandboxdb.Apart},
	})
	u.Must(err)
	t.Cleanup(func() { u.Must(db.Remove(context.Background())) })
	u.Must(db.AwaitHealthy(t.Context()))
	dbc, err := db.Object(t.Context())
	u.Must(err)
	member := func(name string) string { return u.Name + "/" + name }
	primaryNode, mine := dbc.Status.Racks[0].Pods[0].Node, "--selector=scope="+u.Name

	u.ok("status", mine).said(`^` + member("db") + ` +3/3 +db-0 +` + primaryNode)
	u.ok("plan", primaryNode).said(`\[waits\] DatabasePrimary`, "pod "+member("db-0"))
	var order []string
	for _, step := range u.plan(false, "cycle", "--database", "db", "-n", u.Name).Steps {
		order = append(order, step.Target)
	}
	if want := []string{member("db-2"), member("db-1"), member("db-0")}; !slices.Equal(order, want) {
		t.Errorf("plan gives %v, want %v", order, want)
	}
	u.refused(words("drain --member "+member("bd-2")), "did you mean db-2?")
	u.refused(words("cycle --database "+member("dn")), "did you mean db?")
	u.refused(words("decommission --delete-volumes --rack db --replicas 2 --database "+member("db")), "deletes their volumes", "--yes")

	u.ok("drain", "--member", "db-2", "-n", u.Name).said("kubectl nodeops return --member " + member("db-2"))
	sandbox.Eventually(t, func() error { return u.ok("status", mine).find(`^` + member("db-2") + ` +Drained`) })
	u.ok("explain", member("db-2")).said("Quiescing")
	held := u.plan(true, primaryNode).Steps[0].Findings[0]
	u.ok("drain", primaryNode, "--name", u.Name, "--wait=false")
	u.Await(u.operation(u.Name), "Pending", held.Reason, held.Message)
	u.ok("cancel", u.Name)
	u.ok("return", "--member", member("db-2"))
}
