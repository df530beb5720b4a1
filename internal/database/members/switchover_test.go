package members

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

// switcherStub is a database with a primary. Only its conventions may be asked for.
type switcherStub struct {
	database.Database
	database.Switcher
	spec *v1alpha1.MySQLSpec
}

func (s switcherStub) Conventions() database.Conventions {
	return database.Conventions{Role: s.spec.RoleLabel}
}

// observedCluster returns three healthy members, of which db-0 is the primary, after some changes.
func observedCluster(changes ...func(*Cluster)) *Cluster {
	spec := &v1alpha1.MySQLSpec{RoleLabel: v1alpha1.RoleLabel{Key: "role", Primary: "primary", Replica: "replica"}}
	c := &Cluster{DatabaseCluster: &v1alpha1.DatabaseCluster{Spec: v1alpha1.DatabaseClusterSpec{MySQL: spec}}, DB: switcherStub{spec: spec}}
	rack := &Rack{Name: "db", cluster: c, Set: &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(3)), ServiceName: "nodes", Selector: &metav1.LabelSelector{MatchLabels: labels.Set{"app": "db"}},
	}}}
	for i := range int32(3) {
		name := Name("db", i)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: labels.Set{"app": "db", appsv1.StatefulSetPodNameLabel: name}}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		rack.Members = append(rack.Members, &Member{
			Member: database.Member{Name: name, Address: "127.0.0.1"}, Rack: rack, Ordinal: i, Pod: pod, State: database.State{Answers: true, Primary: i == 0},
		})
	}
	c.Racks, c.Members = []*Rack{rack}, rack.Members
	for _, change := range changes {
		change(c)
	}
	return c
}

// podLabels gives each member's pod a value of the label, in order. An empty value leaves it out.
func podLabels(key string, values ...string) func(*Cluster) {
	return func(c *Cluster) {
		for i, value := range values {
			if value != "" {
				c.Members[i].Pod.Labels[key] = value
			}
		}
	}
}

func service(name, selector string) func(*Cluster) {
	return func(c *Cluster) {
		set, _ := labels.ConvertSelectorToLabelsMap(selector)
		c.Services = append(c.Services, corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Selector: set}})
	}
}

func owner(apiVersion, kind string) func(*Cluster) {
	return func(c *Cluster) {
		c.Racks[0].Set.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "db", Controller: new(true)}}
	}
}

func accepting(risks v1alpha1.AcceptedRisks) func(*Cluster) {
	return func(c *Cluster) { c.Spec.MySQL.AcceptRisks = risks }
}

type changes = []func(*Cluster)

var (
	moco      = owner("moco.cybozu.com/v1beta2", "MySQLCluster")
	presslabs = owner("mysql.presslabs.org/v1alpha1", "MysqlCluster")
	percona   = owner("ps.percona.com/v1", "PerconaServerMySQL")
)

func orchestrated(c *Cluster) { c.Spec.MySQL.Orchestrator = &v1alpha1.OrchestratorSpec{} }

func TestTheForecastOfASwitchover(t *testing.T) {
	const possible, fixed, owned = "False CandidateReady db-1", "True ServiceNotMovable Service write", "True PrimaryOwnedByOperator"
	const pinned = appsv1.StatefulSetPodNameLabel + "=db-0"
	component := podLabels("component", "primary", "secondary", "secondary")
	headless := func(c *Cluster) { c.Services[0].Spec.ClusterIP = corev1.ClusterIPNone }
	roleInSelector := func(c *Cluster) { c.Racks[0].Set.Spec.Selector.MatchLabels["role"] = "primary" }
	for name, row := range map[string]struct {
		changes changes
		want    string
	}{
		"a Service on the role":           {changes{service("write", "role=primary")}, possible},
		"a Service of all members":        {changes{service("all", "app=db")}, possible},
		"a Service without a selector":    {changes{service("external", "")}, possible},
		"a member's own Services":         {changes{service("db-0", pinned), service("db-0-external", pinned)}, possible},
		"a rack's headless Service":       {changes{component, service("nodes", "component=primary"), headless}, possible},
		"the same with a cluster IP":      {changes{component, service("nodes", "component=primary")}, "True ServiceNotMovable Service nodes"},
		"a Service on another label":      {changes{component, service("write", "component=primary")}, fixed},
		"which is accepted":               {changes{component, service("write", "component=primary"), accepting(v1alpha1.AcceptedRisks{ServiceNotMovable: true})}, possible},
		"a Service on the pod's name":     {changes{service("write", pinned)}, fixed},
		"a role that a rack selects on":   {changes{podLabels("role", "primary"), roleInSelector, service("write", "role=primary")}, fixed},
		"a role with other values":        {changes{podLabels("role", "master", "slave", "slave"), service("write", "role=master")}, fixed},
		"a Service that one replica fits": {changes{podLabels("zone", "a", "b", "a"), service("write", "role=primary,zone=a")}, "False CandidateReady db-2"},
		"an unknown owner":                {changes{owner("example.com/v1", "MySQLCluster"), orchestrated}, owned},
		"who is accepted":                 {changes{owner("example.com/v1", "X"), accepting(v1alpha1.AcceptedRisks{PrimaryOwnedByOperator: true})}, possible},
		"MOCO":                            {changes{moco, service("write", "moco.cybozu.com/role=primary")}, possible},
		"presslabs by SQL":                {changes{presslabs}, owned},
		"presslabs through orchestrator":  {changes{presslabs, orchestrated, podLabels("role", "master", "replica", "replica"), service("write", "role=master")}, possible},
		"Percona by SQL":                  {changes{percona}, owned},
		"Percona through orchestrator":    {changes{percona, orchestrated, podLabels("mysql.percona.com/primary", "true"), service("write", "mysql.percona.com/primary=true")}, possible},
		"no primary":                      {changes{func(c *Cluster) { c.Members[0].State.Primary = false }}, "Unknown NothingToMove"},
	} {
		c := observedCluster(row.changes...)
		status := v1alpha1.DatabaseClusterStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionSwitchoverBlocked}}}
		SetForecast(&status, c.ForecastSwitchover(context.Background(), c.Members[1:]))
		if got := status.Conditions[0]; !strings.HasPrefix(fmt.Sprint(got.Status, " ", got.Reason, " ", got.Message), row.want) {
			t.Errorf("%s: got %+v, want %s", name, got, row.want)
		}
	}
}

func TestHealthAndWritableMembers(t *testing.T) {
	silent := func(reason v1alpha1.Reason, ordinals ...int) func(*Cluster) {
		return func(c *Cluster) {
			for _, i := range ordinals {
				c.Members[i].State = database.State{Problem: database.Wait(reason, "it does not answer")}
			}
		}
	}
	unready := func(c *Cluster) {
		for _, m := range c.Members {
			m.Pod.Status.Conditions = nil
		}
	}
	held := func(c *Cluster) {
		c.Annotations = map[string]string{v1alpha1.MemberHoldPrefix + "db-1": marks.Hold{Cause: marks.Failed, Reason: "SwitchoverUnverified"}.Encode()}
	}
	const down = v1alpha1.ReasonMemberUnreachable
	for name, row := range map[string]struct {
		changes changes
		// want is the reason of Healthy, and then writableMembers.
		want string
	}{
		"healthy":                       {changes{podLabels("role", "primary", "replica")}, "AllMembersServe 1"},
		"a replica is down":             {changes{silent(down, 1)}, "MemberUnreachable 1"},
		"the primary is down":           {changes{silent(down, 0)}, "NoPrimary 0"},
		"the primary is fenced":         {changes{func(c *Cluster) { c.Members[0].State.Primary = false }, silent(down, 1)}, "NoPrimary 0"},
		"every server is down":          {changes{silent(down, 0, 1, 2), unready}, "NoPrimary 0"},
		"Ready pods cannot be reached":  {changes{silent(down, 0, 1, 2)}, "MemberUnreachable unknown"},
		"the primary refuses the login": {changes{silent(v1alpha1.ReasonCredentialsRefused, 0)}, "CredentialsRefused unknown"},
		"a replica is writable": {
			changes{func(c *Cluster) {
				c.Members[1].State.Problem = database.Wait(v1alpha1.ReasonSeveralPrimaries, "writable")
			}}, "SeveralPrimaries 2",
		},
		"a replica is labelled primary":   {changes{podLabels("role", "primary", "primary")}, "WrongRoleLabel 1"},
		"the primary is labelled replica": {changes{podLabels("role", "replica")}, "WrongRoleLabel 1"},
		"Percona's label is on a replica": {changes{percona, podLabels("mysql.percona.com/primary", "", "true")}, "WrongRoleLabel 1"},
		"Percona's label is missing":      {changes{percona, service("write", "mysql.percona.com/primary=true")}, "WrongRoleLabel 1"},
		"an unused label under MOCO":      {changes{moco, podLabels("role", "replica")}, "AllMembersServe 1"},
		"an old primary is held":          {changes{held}, "SwitchoverUnverified 1"},
	} {
		c := observedCluster(row.changes...)
		status, writable := Status(c.DatabaseCluster, c, nil), "unknown"
		if status.WritableMembers != nil {
			writable = fmt.Sprint(*status.WritableMembers)
		}
		healthy := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionHealthy)
		if got := healthy.Reason + " " + writable; got != row.want || strings.HasPrefix(healthy.Message, "no server takes writes") != (writable == "0") {
			t.Errorf("%s: got %s (%s), want %s", name, got, healthy.Message, row.want)
		}
	}
}

func TestADrainedMemberMustStayOutOfItsServices(t *testing.T) {
	healthy := podLabels("healthy", "yes", "yes")
	for name, row := range map[string]struct {
		changes changes
		refused bool
	}{
		"no operator":                  {changes{service("read", "app=db,role=replica")}, false},
		"presslabs' role":              {changes{presslabs, service("read", "app=db,role=replica")}, true},
		"presslabs' healthy":           {changes{presslabs, healthy, service("read", "app=db,healthy=yes")}, true},
		"which is accepted":            {changes{presslabs, healthy, service("read", "healthy=yes"), accepting(v1alpha1.AcceptedRisks{LabelsOwnedByOperator: true})}, false},
		"a further label to remove":    {changes{presslabs, podLabels("serving", "yes", "yes"), service("read", "role=replica,serving=yes")}, false},
		"only the primary's Service":   {changes{presslabs, service("write", "role=master")}, false},
		"a Service of all its members": {changes{presslabs, service("all", "app=db")}, false},
	} {
		if err := observedCluster(row.changes...).Members[1].CheckStaysOutOfServices(); (err != nil) != row.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
