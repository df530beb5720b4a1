package gates_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/check"
	"github.com/nodeops-dev/nodeops/internal/rollout/gates"
)

func TestStatus(t *testing.T) {
	hourAgo, minuteAgo := now.Add(-time.Hour), now.Add(-time.Minute)
	full := admission.GateQueue{Waiting: 2, Full: admission.Waitf(api.ReasonGateConcurrency, "full")}
	for name, c := range map[string]struct {
		spec          string
		failingGroups int
		seen          gates.Observation
		reason        api.Reason
		waitingSince  time.Time
	}{
		"open":                  {spec: checked},
		"closed, and none wait": {spec: checked, failingGroups: 1, reason: api.ReasonGateCheckFailing},
		"many groups fail":      {spec: checked, failingGroups: 40, seen: gates.Observation{Queue: full}, reason: api.ReasonGateCheckFailing, waitingSince: hourAgo},
		"full, and moving":      {spec: "concurrency: 1", seen: gates.Observation{Queue: full, LastStart: minuteAgo}, reason: api.ReasonGateConcurrency, waitingSince: minuteAgo},
		"a blackout":            {spec: blackout, failingGroups: 1, seen: gates.Observation{Queue: full}, reason: api.ReasonGateBlackout},
		"invalid":               {spec: "prometheus: {query: $GROUP}", seen: gates.Observation{Queue: full}, reason: api.ReasonGateInvalid, waitingSince: hourAgo},
	} {
		t.Run(name, func(t *testing.T) {
			object := gateObject(t, "g", c.spec)
			object.Status.WaitingSince = &metav1.Time{Time: hourAgo}
			g := gates.Compile(object)
			for i := range c.failingGroups + 1 {
				question, result := gates.Question{Gate: g, Group: fmt.Sprint("shop/", i)}, failing
				if i == 0 {
					result = check.Result{State: check.Passing}
				}
				c.seen.Questions, c.seen.Answers = append(c.seen.Questions, question), append(c.seen.Answers, question.Answer(result, time.Time{}, now))
			}
			status, _ := g.Status(object, c.seen, now)
			if status.Reason != c.reason || status.Open != (c.reason == "") || int(status.Waiting) != c.seen.Queue.Waiting || status.ObservedGeneration != 3 {
				t.Errorf("got %+v", status)
			}
			if len(status.Checks) != min(c.failingGroups, api.MaxGateChecks) || strings.HasSuffix(status.Message, "(and 39 more)") != (c.failingGroups == 40) {
				t.Errorf("it lists %d checks, and says %q", len(status.Checks), status.Message)
			}
			if got := status.WaitingSince; (got == nil) != c.waitingSince.IsZero() || (got != nil && !got.Time.Equal(c.waitingSince)) {
				t.Errorf("waitingSince is %v, want %v", got, c.waitingSince)
			}
			invalid := c.reason == api.ReasonGateInvalid
			for condition, want := range map[string]bool{api.ConditionOpen: status.Open, api.ConditionReady: !invalid, api.ConditionStalled: invalid} {
				if meta.IsStatusConditionTrue(status.Conditions, condition) != want {
					t.Errorf("%s is not %t", condition, want)
				}
			}
		})
	}
}
