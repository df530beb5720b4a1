package aws

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

// recipe is how a change comes by its new instance.
type recipe string

const (
	// byToken launches it with a client token, which raises the desired
	// capacity. The old one leaves with a decrement.
	byToken recipe = "Token"
	// byVacancy takes the old one out of service without a decrement, and
	// claims the instance that the group launches to fill the gap.
	byVacancy recipe = "Vacancy"
)

// state is the memo.
type state struct {
	Recipe recipe `json:"recipe,omitempty"`
	// Request is the launch that may have been sent, and Attempt counts those that surely failed.
	Request *request  `json:"request,omitempty"`
	Attempt int       `json:"attempt,omitempty"`
	Failure string    `json:"failure,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
	// Expired says that AWS has forgotten the request, and no member came of it.
	Expired bool `json:"expired,omitempty"`
	// Vacated is a time on AWS's clock before which the old instance stays in
	// service, so whatever fills its place is launched no earlier.
	Vacated time.Time `json:"vacated,omitzero"`
	Bid     *bid      `json:"bid,omitempty"`
	Round   int       `json:"round,omitempty"`
	Made    *made     `json:"made,omitempty"`
	// Terminating is saved before the old instance is detached.
	Terminating bool `json:"terminating,omitempty"`
}

type made struct {
	ID   string    `json:"id"`
	Zone string    `json:"zone"`
	At   time.Time `json:"at"`
}

func (m *made) providerID() string { return "aws:///" + m.Zone + "/" + m.ID }

// pass is one call's view of a change. Each makes at most one change of membership.
type pass struct {
	*provider
	machine.Change
	state
	group *group
	old   string
}

func (p *provider) begin(ctx context.Context, change machine.Change) (*pass, error) {
	s, err := memo.Read[state](change)
	if err != nil {
		return nil, err
	}
	c := &pass{provider: p, Change: change, state: s}
	if change.Old != "" {
		if c.old, err = p.instanceID(change.Old); err != nil {
			return nil, err
		}
	}
	c.group, err = p.api.group(ctx, change.Pool)
	return c, err
}

func (c *pass) save() (machine.Step, error) { return memo.Save(c.state) }

func (c *pass) chooseVacancy() (machine.Step, error) {
	c.Recipe, c.Vacated = byVacancy, c.group.seen.Add(time.Second)
	return c.save()
}

func (c *pass) take(id, zone string) (machine.Step, error) {
	c.Made = &made{ID: id, Zone: zone, At: c.Now}
	return c.save()
}

func (c *pass) zoneOf(id string) string { return aws.ToString(c.group.members[id].AvailabilityZone) }

func (p *provider) Launch(ctx context.Context, change machine.Change) (machine.Step, error) {
	c, err := p.begin(ctx, change)
	if err != nil {
		return machine.Step{}, err
	}
	switch {
	case c.Made != nil:
		return machine.Step{Done: true, ProviderID: c.Made.providerID()}, c.sealClaim(ctx)
	case c.Request != nil:
		return c.send(ctx)
	case c.Recipe != byVacancy:
		return c.planLaunch()
	case c.Order == machine.LaunchFirst && c.group.stateOf(c.old) == inService:
		return c.standBy(ctx)
	}
	return c.claim(ctx)
}

// standBy vacates the old instance's place. Unlike a detached instance, one in
// Standby stays a member, so no crash or failed rollback can strand it.
func (c *pass) standBy(ctx context.Context) (machine.Step, error) {
	if !c.group.seen.Before(c.Vacated) {
		if err := c.api.enterStandby(ctx, c.Pool, c.old); err != nil {
			return machine.Step{}, err
		}
	}
	return memo.Wait("instance %s is entering Standby", c.old)
}

func (p *provider) Revert(ctx context.Context, change machine.Change, keepNew bool) (machine.Step, error) {
	if change.Memo == "" {
		return machine.Step{Done: true}, nil
	}
	c, err := p.begin(ctx, change)
	if err != nil {
		return machine.Step{}, err
	}
	// First learn what exists. An unanswered launch is sent again to that end.
	oldState := c.group.stateOf(c.old)
	vacant := c.Recipe == byVacancy && c.Order == machine.LaunchFirst && (oldState == standby || oldState == enteringStandby)
	switch {
	case c.Made == nil && c.Request != nil:
		return c.send(ctx)
	case c.Made == nil && (c.Bid != nil || vacant):
		return c.claim(ctx)
	case c.Made != nil && c.New == "":
		return machine.Step{ProviderID: c.Made.providerID()}, nil
	}
	if err := c.sealClaim(ctx); err != nil {
		return machine.Step{}, err
	}
	// At the maximum, the new instance has to leave before the old one can return.
	if vacant && oldState == standby && c.group.canGrow() {
		return machine.Step{Waiting: "instance " + c.old + " is leaving Standby"}, c.api.exitStandby(ctx, c.Pool, c.old)
	}
	if c.Made != nil && !keepNew {
		if step, err := c.removeNew(ctx); !step.Done {
			return step, err
		}
	}
	switch {
	case vacant:
		return memo.Wait("instance %s stays in Standby until Auto Scaling group %s is below its maximum size", c.old, c.Pool)
	case c.Terminating && (oldState.left() || oldState == "Detaching"):
		// Drained and detached: nobody else would ever terminate it.
		return c.remove(ctx, c.old, false, time.Time{})
	}
	return machine.Step{Done: true}, nil
}
