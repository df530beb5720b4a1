package mysql

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/replication"
)

// serverIn returns a server from words such as "replica writable". By default it is read-only, follows no source, and has the old primary's 9 writes.
func serverIn(name, state string) replication.Server {
	has := func(word string) bool { return strings.Contains(state, word) }
	s := replication.Server{Name: name, ID: name, ReadOnly: !has("writable"), Executed: "old:1-9"}
	switch {
	case has("down"):
		return replication.Server{Name: name, Err: database.Wait(v1alpha1.ReasonMemberUnreachable, "%s is down", name)}
	case has("behind"):
		s.Executed = "old:1-5"
	case has("ahead"):
		s.Executed = "old:1-12"
	case has("own writes"):
		s.Executed += "," + name + ":1"
	}
	if has("replica") {
		s.Source = &replication.Source{Member: "old", Running: true}
	}
	return s
}

func TestMayBePromoted(t *testing.T) {
	const stopped = "no server takes writes until new is promoted: "
	for name, test := range map[string]struct{ old, candidate, third, want string }{
		"before the fence":                    {old: "writable", candidate: "replica behind", want: "false"},
		"before the fence, candidate errant":  {old: "writable", candidate: "replica own writes", want: "false"},
		"before the fence, candidate emptied": {old: "writable", candidate: "behind", want: "false"},
		"fenced":                              {candidate: "replica behind", want: "false"},
		"caught up":                           {candidate: "replica", want: "false"},
		"detached":                            {want: "true"},
		"promoted":                            {candidate: "writable own writes", want: "true"},
		"promoted, old primary down":          {old: "down", candidate: "writable", third: "replica ahead", want: "true"},
		"promoted, then restarted":            {candidate: "own writes", want: "true"},
		"promoted, then attached again":       {candidate: "replica own writes", want: "true"},
		"promoted, old primary unfenced":      {old: "writable", candidate: "writable own writes", want: "true"},
		"emptied, and started writable":       {old: "writable", candidate: "writable behind", want: "false"},
		"restarted, old primary unfenced":     {old: "writable", candidate: "own writes", want: "true"},
		"detached, old primary down":          {old: "down", want: "true"},
		"detached, both others down":          {old: "down", third: "down", want: "true"},
		"emptied, old primary down":           {old: "down", candidate: "behind", want: stopped + "third has transactions that new lacks, and the old primary does not answer"},
		"attached, old primary down":          {old: "down", candidate: "replica", want: stopped + "old is down"},
		"writable replica, old primary down":  {old: "down", candidate: "replica writable", want: stopped + "old is down"},
		"candidate down":                      {candidate: "down", want: stopped + "new is down"},
		"candidate down, not fenced":          {old: "writable", candidate: "down", want: "old takes writes, but it is not known whether new was promoted: new is down"},
		"failed over":                         {candidate: "replica", third: "writable", want: "new is not promoted, because third has become the primary meanwhile"},
	} {
		servers := []replication.Server{serverIn("old", test.old), serverIn("new", test.candidate), serverIn("third", cmp.Or(test.third, "replica"))}
		promoted, err := mayBePromoted("old", "new", servers)
		got := fmt.Sprint(promoted)
		if err != nil {
			got = database.AsProblem(err).Message
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
